"""The filters workloads: compare filtered queries with pgvector's best plan and with every plan that can be forced."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby, product

import numpy as np

from vbench.datasets import filter_labels, ground_truth
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure import baseline_plans, forced_plans, plans
from vbench.measure.baseline_plans import PgvectorTuner
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.plans import Plan, Sample, SystemConnection
from vbench.measure.query_set import QuerySet
from vbench.measure.results import BASELINE, Case, Trial
from vbench.progress import log_progress
from vbench.report import filter_tables
from vbench.systems import indexes

BTREE, NO_BTREE = "btree", "none"
FILTER_CONFIGURATIONS = [
    "/".join(parts) for parts in product(filter_labels.GROUP_COUNTS, filter_labels.KINDS, (NO_BTREE, BTREE))
]
SHAPE_CONFIGURATIONS = ["shape/radius", "shape/similarity", "shape/descending"]

# To match no row, a radius is the nearest row's distance minus this fraction of it, and minus RADIUS_EPSILON to allow
# for float32 rounding.
RADIUS_MARGIN = 0.1
RADIUS_EPSILON = 1e-5


def make_shape_queries(unfiltered: GroundTruth) -> dict[str, QuerySet]:
    """Return the query set of each of SHAPE_CONFIGURATIONS: two thresholds that no row meets, and a DESC order."""
    nearest = unfiltered.distances[:, 0]
    radii = nearest - RADIUS_MARGIN * np.abs(nearest) - RADIUS_EPSILON
    empty = QuerySet(
        unfiltered, matching_counts=np.zeros(len(radii), np.int64), passes_filter=lambda ids: np.zeros_like(ids, bool)
    )
    query_sets = (
        replace(empty, where="{} < $2::float8", values=radii),
        replace(empty, where="1 - ({}) > $2::float8", values=1 - radii),
        QuerySet(unfiltered, order="1 - ({}) DESC"),
    )
    return dict(zip(SHAPE_CONFIGURATIONS, query_sets, strict=True))


@dataclass(frozen=True)
class _FilterComparison:
    context: WorkloadContext
    vsearch_connections: list[SystemConnection]
    pgvector_connection: SystemConnection | None

    @property
    def _time_budget(self) -> float:
        return self.context.config.time_budget

    def _make_tuner(self, query_set: QuerySet, settings: tuple[str, ...] = ()) -> PgvectorTuner | None:
        return (
            PgvectorTuner(Plan("", self.pgvector_connection, query_set, settings), self._time_budget)
            if self.pgvector_connection
            else None
        )

    def _compare_plans(
        self, configuration: str, default: Sample, others: dict[str, Sample], notes: dict[str, str]
    ) -> Trial:
        trial = plans.compare_plans(self.context, configuration, default, others, notes)
        log_progress(f"  {filter_tables.format_progress_line(trial)}")
        return trial

    def _run_filter_trial(
        self, configuration: str, plan: Plan, exact_sample: Sample, tuner: PgvectorTuner | None
    ) -> Trial:
        default = plan.run_for_recall(self._time_budget)
        others, notes = baseline_plans.select_best_plans(exact_sample, tuner, default.evaluation.recall)
        if forced := forced_plans.find_best_forced_plan(self.context, default, configuration.endswith(BTREE)):
            others["forced"] = forced
        return self._compare_plans(configuration, default, others, notes)

    def run_filter_trials(self, unfiltered: GroundTruth, configurations: list[str]) -> Iterator[Trial]:
        connections = self.vsearch_connections + ([self.pgvector_connection] if self.pgvector_connection else [])
        for (selectivity, kind), group in groupby(configurations, lambda configuration: configuration.split("/")[:2]):
            query_set = filter_labels.make_query_set(unfiltered, selectivity, kind)
            tuner = self._make_tuner(query_set, baseline_plans.ITERATIVE_SCAN_SETTINGS)
            for configuration in group:
                has_btree = configuration.endswith(BTREE)
                with forced_plans.create_btrees(
                    self.context.db,
                    connections,
                    filter_labels.get_column_name(selectivity, kind) if has_btree else None,
                ):
                    exact_sample = baseline_plans.find_best_exact_plan(
                        connections[-1], query_set, has_btree, self._time_budget
                    )
                    for connection in self.vsearch_connections:
                        yield self._run_filter_trial(
                            configuration, Plan("default", connection, query_set), exact_sample, tuner
                        )

    def run_shape_trials(self, unfiltered: GroundTruth, configurations: list[str]) -> Iterator[Trial]:
        """Yield the trials of the query shapes. pgvector uses the ef that matches vsearch's plain kNN recall."""
        tuner = self._make_tuner(QuerySet(unfiltered))
        for connection in self.vsearch_connections if configurations else ():
            plain = Plan("default", connection, QuerySet(unfiltered)).run_for_recall(self._time_budget)
            pgvector_plan = tuner.tune(plain.evaluation.recall)[0].plan if tuner else None
            for configuration in configurations:
                query_set = make_shape_queries(unfiltered)[configuration]
                others = {"plain": plain}
                if pgvector_plan:
                    others[BASELINE] = replace(pgvector_plan, query_set=query_set).run(self._time_budget)
                yield self._compare_plans(
                    configuration,
                    replace(plain.plan, query_set=query_set).run_for_recall(self._time_budget),
                    others,
                    {},
                )


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    db, config, metric = context.db, context.config, context.metric
    configurations = config.select_configurations(FILTER_CONFIGURATIONS + SHAPE_CONFIGURATIONS)
    data = filter_labels.add_labels(context.data, metric)
    unfiltered = ground_truth.load_or_compute(data, metric)
    column_type, names = context.default_column_type, context.supported_systems
    with ExitStack() as stack:
        built_indexes = [
            stack.enter_context(
                indexes.build_index(db, data, metric, name, column_type, config.get_index_options(name))
            )
            for name in names
        ]
        db.execute("CHECKPOINT")
        connections = {index.system: stack.enter_context(plans.open_connection(db, index)) for index in built_indexes}
        comparison = _FilterComparison(
            context, [connections[name] for name in config.vsearch_methods], connections.get(BASELINE)
        )
        yield from comparison.run_filter_trials(
            unfiltered, [configuration for configuration in configurations if configuration in FILTER_CONFIGURATIONS]
        )
        yield from comparison.run_shape_trials(
            unfiltered, [configuration for configuration in configurations if configuration in SHAPE_CONFIGURATIONS]
        )


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("filters", _run_trials(context) if context.config.vsearch_methods else ())


def _run_keyed_trials(context: WorkloadContext) -> Iterator[Trial]:
    db, config, metric = context.db, context.config, context.metric
    data = filter_labels.add_labels(context.data, metric)
    unfiltered = ground_truth.load_or_compute(data, metric)
    with ExitStack() as stack:
        pgvector_connection = None
        if BASELINE in context.supported_systems:
            index = stack.enter_context(context.build_on_shared_table(data, metric, BASELINE, DEFAULT_COLUMN_TYPE))
            pgvector_connection = stack.enter_context(plans.open_connection(db, index))
        for column, group in groupby(
            config.select_configurations(FILTER_CONFIGURATIONS),
            lambda configuration: filter_labels.get_column_name(*configuration.split("/")[:2]),
        ):
            configurations = list(group)
            for method in config.vsearch_methods:
                with context.build_with_key(data, method, column) as index, plans.open_connection(db, index) as keyed:
                    db.execute("CHECKPOINT")
                    comparison = _FilterComparison(context, [keyed], pgvector_connection)
                    yield from comparison.run_filter_trials(unfiltered, configurations)


def run_keyed_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("filters-keyed", _run_keyed_trials(context))
