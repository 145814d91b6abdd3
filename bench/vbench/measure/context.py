"""The state that workloads on one data set and metric share: options, indexes and database copies."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from vbench import BenchError
from vbench.datasets.dataset import Dataset
from vbench.measure.results import BASELINE, Case, Trial, get_baseline_column_type
from vbench.progress import log_progress
from vbench.systems import indexes
from vbench.systems.database import Database
from vbench.systems.indexes import METHODS, Index

VSEARCH = "vsearch"
KEYED_TABLE_OWNER = "keyed"
DEFAULT_COLUMN_TYPE = "vector"
HALFVEC_SIZE = "halfvec-size"
SYSTEMS_OPTION = "--systems"
RELEASE_OPTION = "--release"
# The commit of version 0.1.0.
DEFAULT_RELEASE = "e4b3a0e"


@dataclass(frozen=True)
class RunConfig:
    """The command-line options that workloads read."""

    systems: list[str]
    methods: tuple[str, ...]
    types: list[str]
    index_options: str
    passes: int
    churn_rows: int
    limit_vacuum_time: bool
    autovacuum: list[str]
    paper_rows: int
    stream_sample: int
    configuration_patterns: list[str]
    time_budget: float
    keep_directory: Path | None = None
    release: str = DEFAULT_RELEASE

    @property
    def database_systems(self) -> list[str]:
        """The systems that run in PostgreSQL. pgvector is slowest, so it is last and other failures show early."""
        return self.vsearch_methods + ([BASELINE] if BASELINE in self.systems else [])

    @property
    def vsearch_methods(self) -> list[str]:
        return list(self.methods) if VSEARCH in self.systems else []

    @property
    def timed_types(self) -> list[str]:
        return [column_type for column_type in self.types if column_type != HALFVEC_SIZE]

    @property
    def extensions(self) -> list[str]:
        return [METHODS[name].extension for name in self.database_systems]

    def get_index_options(self, system: str) -> str:
        return "" if system == BASELINE else self.index_options

    def select_configurations(self, configurations: Iterable[str]) -> list[str]:
        """Return the `configurations` that match a pattern of --cells."""
        names = list(configurations)
        if selected := [
            name for name in names if any(fnmatchcase(name, pattern) for pattern in self.configuration_patterns)
        ]:
            return selected
        raise BenchError(f"--cells matches none of {', '.join(names)}")


class WorkloadContext:
    """The shared state. Its indexes and template databases exist until `stack` closes. `save` writes a partial case."""

    def __init__(
        self,
        stack: ExitStack,
        db: Database,
        data: Dataset,
        metric: str,
        config: RunConfig,
        save: Callable[[Case], None],
    ) -> None:
        self.db, self.data, self.metric, self.config = db, data, metric, config
        self._stack, self._save = stack, save
        self._indexes: dict[tuple[str, str], Index] = {}
        self._templates: dict[str, Database] = {}

    @property
    def default_column_type(self) -> str:
        """real[] for L-infinity, whose vectors may exceed the dimension limit of pgvector's type; else vector."""
        return "real[]" if self.metric == "linf" else DEFAULT_COLUMN_TYPE

    @property
    def supported_systems(self) -> list[str]:
        """The selected systems that have an index for the metric."""
        return self.config.vsearch_methods if self.metric == "linf" else self.config.database_systems

    def build_on_shared_table(
        self, data: Dataset, metric: str, system: str, column_type: str
    ) -> AbstractContextManager[Index]:
        """Build an index on a table that vsearch's methods share. Only one of them may have an index at a time."""
        table_owner = system if system == BASELINE else VSEARCH
        return indexes.build_index(
            self.db, data, metric, system, column_type, self.config.get_index_options(system), table_owner
        )

    def build_with_key(self, data: Dataset, method: str, key_column: str) -> AbstractContextManager[Index]:
        """Like build_on_shared_table(), but on a second table, and with `key_column` unless that is empty."""
        options = self.config.get_index_options(method)
        return indexes.build_index(
            self.db, data, self.metric, method, self.default_column_type, options, KEYED_TABLE_OWNER, key_column
        )

    def get_index(self, system: str, column_type: str) -> Index:
        if (system, column_type) not in self._indexes:
            build = indexes.build_index(
                self.db, self.data, self.metric, system, column_type, self.config.get_index_options(system)
            )
            self._indexes[system, column_type] = self._stack.enter_context(build)
        return self._indexes[system, column_type]

    def get_write_indexes(self, column_type: str = DEFAULT_COLUMN_TYPE) -> list[Index]:
        config = self.config
        return [
            self.get_index(
                name, column_type if name in config.vsearch_methods else get_baseline_column_type(column_type)
            )
            for name in config.database_systems
        ]

    def _make_template(self, column_type: str) -> Database:
        """Copy the database without other data sets, which slow each copy, or indexes, which slow each write."""
        relations = [name for index in self.get_write_indexes(column_type) for name in (index.table, index.name)]
        template = self._stack.enter_context(self.db.clone(column_type.rstrip("[]")))
        template.drop_other_relations(relations)
        return template

    def copy_database(self, column_type: str = DEFAULT_COLUMN_TYPE) -> AbstractContextManager[Database]:
        """Return a temporary database that contains get_write_indexes() as they were built."""
        if column_type not in self._templates:
            self._templates[column_type] = self._make_template(column_type)
        return self._templates[column_type].clone()

    def make_trial(self, index: Index, variant: str, metrics: dict[str, float], comment: str = "") -> Trial:
        log_progress(
            f"  {index.system} {variant}: " + ", ".join(f"{name} {value:.6g}" for name, value in metrics.items())
        )
        return Trial(index.system, variant, metrics, index.entry.options, comment)

    def make_trial_from_record(self, index: Index, variant: str, record: dict[str, Any]) -> Trial:
        """Make a trial from a SQL row: numbers become the metrics and text the comment. NULLs are omitted."""
        metrics = {name: value for name, value in record.items() if isinstance(value, int | float)}
        return self.make_trial(index, variant, metrics, ", ".join(v for v in record.values() if isinstance(v, str)))

    def make_case(self, workload: str, trials: Iterable[Trial] = (), row_count: int | None = None) -> Case:
        count, dimensions = self.data.rows.shape
        shape = row_count or count, dimensions, len(self.data.queries)
        return Case(self.data.name, self.metric, *shape, workload=workload, trials=list(trials))

    def collect_and_save_case(self, workload: str, trials: Iterable[Trial], row_count: int | None = None) -> Case:
        """Like make_case(), but save the partial case after each trial."""
        case = self.make_case(workload, row_count=row_count)
        for trial in trials:
            case.trials.append(trial)
            self._save(case)
        return case
