"""The forecast workload: runs vsearch_recommend_ef on a tenth of the rows, and verifies its ef on all the rows."""

from collections.abc import Iterator
from typing import Any

from vbench import K
from vbench.datasets import ground_truth
from vbench.measure import recall_targets
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.recall_targets import K_VALUES, RECALL_TARGETS, TargetEvaluator
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import indexes
from vbench.systems.indexes import Index

FORECAST, BUILT = "forecast", "built"
GROWTH_FACTOR = 10
RECOMMEND_EF_QUERY = (
    "SELECT ef_search, ef_low, ef_high, basis"
    " FROM vsearch_recommend_ef(%s::regclass, target_recall => %s, n_rows => %s::bigint, k => %s::int)"
)

Forecasts = dict[float, dict[str, Any]]


def _get_forecasts(context: WorkloadContext, method: str) -> Forecasts:
    db, row_count = context.db, len(context.data.rows)
    small = context.data.take_rows(row_count // GROWTH_FACTOR)
    with (
        indexes.build_index(
            db, small, context.metric, method, DEFAULT_COLUMN_TYPE, context.config.get_index_options(method)
        ) as index,
        log_duration(f"{method}: forecasting from {len(small.rows):,} rows"),
    ):
        return {
            target: db.fetch_records(RECOMMEND_EF_QUERY, index.name, target, row_count, K)[0]
            for target in RECALL_TARGETS
        }


def _verify_forecasts(
    context: WorkloadContext, index: Index, evaluator: TargetEvaluator, forecasts: Forecasts
) -> Iterator[Trial]:
    for target, forecast in forecasts.items():
        recall = evaluator.curve.measure_at(forecast["ef_search"]).recall if forecast["ef_search"] else None
        best = evaluator.curve.find_min_ef(target)
        outcome = {"target": target, "recall": recall, "best_ef": best.ef if best else None}
        yield context.make_trial_from_record(index, FORECAST, forecast | outcome)


def _run_trials(context: WorkloadContext, method: str) -> Iterator[Trial]:
    truth = ground_truth.load_or_compute(context.data, context.metric, k=max(K_VALUES))
    forecasts = _get_forecasts(context, method)
    index = context.get_index(method, DEFAULT_COLUMN_TYPE)
    for k in K_VALUES:
        with recall_targets.open_evaluator(context.db, index, truth, k) as evaluator:
            if k == K:
                yield from _verify_forecasts(context, index, evaluator, forecasts)
            for target in RECALL_TARGETS:
                yield context.make_trial(
                    index, BUILT, {"rows": index.entry.row_count, **evaluator.measure_configuration(target)}
                )


def run_workload(context: WorkloadContext) -> Case:
    return context.make_case(
        "forecast", (trial for method in context.config.vsearch_methods for trial in _run_trials(context, method))
    )
