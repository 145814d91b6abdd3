"""The interfaces workload: an unfiltered kNN query for each type, metric, protocol, k and table size."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from vbench import BenchError, K
from vbench.datasets import dataset
from vbench.datasets.dataset import Dataset
from vbench.measure import baseline_plans, plans
from vbench.measure.baseline_plans import PgvectorTuner
from vbench.measure.context import SYSTEMS_OPTION, VSEARCH, WorkloadContext
from vbench.measure.plans import Plan, QueryProtocol, Sample, SystemConnection
from vbench.measure.query_set import make_unfiltered_query_set
from vbench.measure.results import BASELINE, Case, Trial, get_baseline_column_type
from vbench.progress import log_progress
from vbench.report import filter_tables, markdown
from vbench.systems.column_types import COLUMN_TYPES

METRICS = ("l2", "cosine", "ip")
DEFAULT_PROTOCOL, FIRST_QUERY = "binary", "first"
PROTOCOLS = {
    DEFAULT_PROTOCOL: QueryProtocol(),
    "text": QueryProtocol(binary=False),
    "binary-unprepared": QueryProtocol(prepared=False),
    "text-unprepared": QueryProtocol(binary=False, prepared=False),
    FIRST_QUERY: QueryProtocol(prepared=False, new_connection=True),
}
DEFAULT_TABLE = "modest"
TABLE_ROWS = {"tiny": 100, "small": 1000, DEFAULT_TABLE: 20_000, "large": None}
HIGH_DIMENSION_SETS = ("latent1536", "latent3072")
HIGH_DIMENSION_ROWS = 10_000


@dataclass(frozen=True, order=True)
class Configuration:
    """One combination of parameters. Sorting groups those that share an index, and then a query set."""

    table: str
    metric: str
    column_type: str
    k: int = K
    protocol: str = DEFAULT_PROTOCOL

    @property
    def name(self) -> str:
        return f"{self.table}/{self.metric}/{self.column_type.rstrip('[]')}/k{self.k}/{self.protocol}"


def list_configurations(metric: str) -> list[Configuration]:
    """Return the configurations, sorted. Those that do not vary the metric use `metric`."""
    configurations = {
        Configuration(DEFAULT_TABLE, other, column_type) for other in METRICS for column_type in COLUMN_TYPES
    }
    configurations |= {
        Configuration(DEFAULT_TABLE, metric, column_type, protocol=protocol)
        for column_type in COLUMN_TYPES
        for protocol in PROTOCOLS
    }
    configurations |= {
        Configuration(table, metric, "vector", k) for table in (DEFAULT_TABLE, "large") for k in (1, 100, 1000)
    }
    configurations |= {
        Configuration(table, metric, "vector", protocol=protocol)
        for table in TABLE_ROWS
        for protocol in (DEFAULT_PROTOCOL, FIRST_QUERY)
    }
    configurations |= {
        Configuration(table, metric, column_type) for table in HIGH_DIMENSION_SETS for column_type in COLUMN_TYPES
    }
    configurations |= {Configuration(table, metric, "vector", protocol=FIRST_QUERY) for table in HIGH_DIMENSION_SETS}
    return sorted(configurations)


def _get_stored_data(context: WorkloadContext, table: str, column_type: str) -> Dataset:
    data = context.data
    if table in HIGH_DIMENSION_SETS:
        row_limit = min(len(data.rows), HIGH_DIMENSION_ROWS)
        data = dataset.split_dataset(table, dataset.open_dataset(table), row_limit, len(data.queries))
    elif (row_count := TABLE_ROWS[table]) is not None:
        data = data.take_rows(row_count)
    return data.round_to_type(column_type)


def _run_with_protocol(sample: Sample, protocol: str, time_budget: float) -> Sample:
    """Run the plan of `sample` with `protocol`.

    Too few queries may fit in `time_budget` to measure recall, so the remaining results are taken from `sample`.
    """
    if protocol == DEFAULT_PROTOCOL:
        return sample
    protocol_sample = replace(sample.plan, protocol=PROTOCOLS[protocol]).run(time_budget)
    return replace(protocol_sample, ids=np.vstack([protocol_sample.ids, sample.ids[len(protocol_sample.ids) :]]))


class _BaselinePlans:
    """pgvector's best plans on one table, cached for each k."""

    def __init__(self, connection: SystemConnection, data: Dataset, time_budget: float) -> None:
        self._connection, self._data, self._time_budget = connection, data, time_budget
        self._cache: dict[int, tuple[Sample, PgvectorTuner]] = {}

    def select_best_plans(self, k: int, recall: float) -> tuple[dict[str, Sample], dict[str, str]]:
        if k not in self._cache:
            query_set = make_unfiltered_query_set(self._data, self._connection.index.metric, k)
            tuner = PgvectorTuner(
                Plan("", self._connection, query_set, baseline_plans.ITERATIVE_SCAN_SETTINGS), self._time_budget
            )
            self._cache[k] = (
                baseline_plans.find_best_exact_plan(self._connection, query_set, False, self._time_budget),
                tuner,
            )
        samples, notes = baseline_plans.select_best_plans(*self._cache[k], recall)
        best = min(sample.seconds for sample in samples.values())
        max_seconds = baseline_plans.MAX_SLOWDOWN * best
        return {name: sample for name, sample in samples.items() if sample.seconds < max_seconds}, notes


def _compare_protocols(
    context: WorkloadContext,
    vsearch_connection: SystemConnection,
    data: Dataset,
    baselines: _BaselinePlans,
    configurations: list[Configuration],
) -> Iterator[Trial]:
    time_budget = context.config.time_budget
    for k, group in groupby(configurations, lambda configuration: configuration.k):
        default_sample = Plan(
            "default", vsearch_connection, make_unfiltered_query_set(data, vsearch_connection.index.metric, k)
        ).run_for_recall(time_budget)
        best_plans, notes = baselines.select_best_plans(k, default_sample.evaluation.recall)
        for configuration in group:
            others = {
                name: _run_with_protocol(sample, configuration.protocol, time_budget)
                for name, sample in best_plans.items()
            }
            trial = plans.compare_plans(
                context,
                configuration.name,
                _run_with_protocol(default_sample, configuration.protocol, time_budget),
                others,
                notes,
            )
            log_progress(f"  {markdown.format_progress_line(trial, filter_tables.format_comparison(trial))}")
            yield trial


def _build_and_connect(
    stack: ExitStack, context: WorkloadContext, data: Dataset, metric: str, system: str, column_type: str
) -> SystemConnection:
    index = stack.enter_context(context.build_on_shared_table(data, metric, system, column_type))
    context.db.execute("CHECKPOINT")
    return stack.enter_context(plans.open_connection(context.db, index))


def _run_index_trials(context: WorkloadContext, configurations: list[Configuration]) -> Iterator[Trial]:
    table, metric, column_type = configurations[0].table, configurations[0].metric, configurations[0].column_type
    data = _get_stored_data(context, table, column_type)
    baseline_type = get_baseline_column_type(column_type, data.rows.shape[1])
    baseline_data = _get_stored_data(context, table, baseline_type)
    with ExitStack() as outer:
        baselines = _BaselinePlans(
            _build_and_connect(outer, context, baseline_data, metric, BASELINE, baseline_type),
            baseline_data,
            context.config.time_budget,
        )
        for method in context.config.vsearch_methods:
            with ExitStack() as stack:
                yield from _compare_protocols(
                    context,
                    _build_and_connect(stack, context, data, metric, method, column_type),
                    data,
                    baselines,
                    configurations,
                )


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    if not context.config.vsearch_methods or BASELINE not in context.config.systems:
        raise BenchError(f"interfaces needs both {VSEARCH} and {BASELINE} in {SYSTEMS_OPTION}")
    configurations = {configuration.name: configuration for configuration in list_configurations(context.metric)}
    selected = [configurations[name] for name in context.config.select_configurations(configurations)]
    for _, group in groupby(
        selected, lambda configuration: (configuration.table, configuration.metric, configuration.column_type)
    ):
        yield from _run_index_trials(context, list(group))


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("interfaces", _run_trials(context))
