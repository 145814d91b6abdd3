"""The servers, baselines and query sets of the compact workload, which --keep reuses where it can.

Each data set has its own database on each server, so that copying it for inserts is quick.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import TypeVar

from vbench import K
from vbench.datasets import filter_labels, query_distributions
from vbench.datasets.dataset import Dataset
from vbench.measure.context import DEFAULT_COLUMN_TYPE, RELEASE_OPTION, VSEARCH, WorkloadContext
from vbench.measure.query_set import QuerySet, make_unfiltered_query_set
from vbench.measure.results import BASELINE, RELEASE, get_baseline_column_type
from vbench.progress import log_duration
from vbench.systems import column_types, database, environment, indexes, reference_libraries, revision_server, server
from vbench.systems.database import Database
from vbench.systems.indexes import METHODS, Index
from vbench.systems.reference_libraries import SYMPHONYQG, SearchFunction
from vbench.workloads.knn import BASELINE_SIZE_ROWS

ROW_LIMITS = dict.fromkeys(("xlmr", "sift"), 100_000)
FILTER_SELECTIVITY = "10%"
# A filtered query takes about as long as one with LIMIT 100, so it gets the same query count.
FILTER_QUERIES = 300

T = TypeVar("T")


@dataclass(frozen=True)
class Host:
    """A server's environment variables, and a connection to the data set's database on it."""

    variables: dict[str, str]
    db: Database

    def enter(self, manager: AbstractContextManager[T]) -> AbstractContextManager[T]:
        """Wrap `manager` so that the connections that it makes go to this server."""
        return revision_server.enter_on_server(self.variables, manager)

    def get_postmaster_pid(self) -> int:
        with revision_server.use_server(self.variables):
            return server.get_postmaster_pid()


@dataclass(frozen=True)
class HostedIndex:
    """An index and its server. `system` is VSEARCH, RELEASE or BASELINE."""

    system: str
    host: Host
    index: Index

    @property
    def row_bytes(self) -> float:
        return (self.index.entry.index_bytes or 0) / self.index.entry.row_count


def select_data(data: Dataset) -> Dataset:
    """Apply ROW_LIMITS, add the filter column, and use the real questions if `data` has any."""
    data = data.take_rows(ROW_LIMITS.get(data.name, len(data.rows)))
    if data.name == query_distributions.TEXT_SET:
        data = replace(data, queries=query_distributions.DISTRIBUTIONS["questions"](data))
    return filter_labels.add_random_label(data, FILTER_SELECTIVITY)


class Setup:
    """Makes each of its values on first use. They exist until `stack` closes."""

    def __init__(self, stack: ExitStack, context: WorkloadContext) -> None:
        self._stack, self._context, self._keep_directory = stack, context, context.config.keep_directory
        self.data = select_data(context.data)
        self.host = stack.enter_context(self._open_host(dict(os.environ)))
        self._query_sets: dict[tuple[int, bool, str], QuerySet] = {}

    @contextmanager
    def _open_host(self, variables: dict[str, str]) -> Iterator[Host]:
        extensions = [METHODS[self._context.config.methods[0]].extension, "pg_buffercache"]
        name = f"{database.DATABASE_NAME}_{self.data.key}"
        with revision_server.enter_on_server(
            variables, database.connect(extensions, bool(self._keep_directory), name)
        ) as db:
            yield Host(variables, db)
            if not self._keep_directory:
                db.drop_tables()

    @cached_property
    def release_host(self) -> Host:
        commit = revision_server.resolve_revision(self._context.config.release, RELEASE_OPTION)
        settings = environment.get_server_settings(self.host.db.execute("SHOW shared_buffers"))
        keep = self._keep_directory / RELEASE if self._keep_directory else None
        variables = self._stack.enter_context(revision_server.start_server(commit, settings, keep))
        return self._stack.enter_context(self._open_host(variables))

    @contextmanager
    def build_index(self, system: str, method: str, options: str, data: Dataset | None = None) -> Iterator[HostedIndex]:
        """Yield an index of `system`, which is VSEARCH or RELEASE. A table can have only one at a time."""
        host = self.release_host if system == RELEASE else self.host
        with indexes.build_index(
            host.db, data or self.data, self._context.metric, method, DEFAULT_COLUMN_TYPE, options, VSEARCH
        ) as index:
            yield HostedIndex(system, host, index)

    def _build_pgvector_index(self, data: Dataset, column_type: str) -> HostedIndex:
        with indexes.build_index(self.host.db, data, self._context.metric, BASELINE, column_type, "") as index:
            return HostedIndex(BASELINE, self.host, index)

    @cached_property
    def pgvector_index(self) -> HostedIndex:
        column_type = get_baseline_column_type(DEFAULT_COLUMN_TYPE, self.data.rows.shape[1])
        return self._build_pgvector_index(self.data, column_type)

    @cached_property
    def pgvector_row_bytes(self) -> dict[str, float]:
        """The size of pgvector's index for each column type that it can index."""
        sizes = {self.pgvector_index.index.column_type: self.pgvector_index.row_bytes}
        if "halfvec" not in sizes and column_types.can_store("halfvec", self.data.rows):
            sizes["halfvec"] = self._build_pgvector_index(self.data.take_rows(BASELINE_SIZE_ROWS), "halfvec").row_bytes
        return sizes

    @cached_property
    def symphonyqg_search(self) -> SearchFunction:
        metric = self._context.metric
        name = f"{SYMPHONYQG}-{self.data.key}-{metric}-rabitqlib-{version('rabitqlib')}.index"
        with log_duration(f"loading or building {SYMPHONYQG}"):
            return reference_libraries.load_or_build_symphonyqg(
                self.data.rows, metric, self._keep_directory / name if self._keep_directory else None
            )

    def _make_filtered_query_set(self) -> QuerySet:
        unfiltered = self.get_query_set(K).truth.take_queries(slice(FILTER_QUERIES))
        return filter_labels.make_query_set(unfiltered, FILTER_SELECTIVITY, filter_labels.RANDOM)

    def get_query_set(self, k: int, is_filtered: bool = False, column_type: str = DEFAULT_COLUMN_TYPE) -> QuerySet:
        if k < K:
            return replace(self.get_query_set(K, is_filtered, column_type), k=k)
        key = (k, is_filtered, column_type)
        if key not in self._query_sets:
            self._query_sets[key] = (
                self._make_filtered_query_set()
                if is_filtered
                else make_unfiltered_query_set(self.data.round_to_type(column_type), self._context.metric, k)
            )
        return self._query_sets[key]
