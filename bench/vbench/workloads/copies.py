"""The copies workload: recall and its estimate on a table in which every row has near-copies."""

from collections.abc import Iterator

from vbench import K
from vbench.datasets import ground_truth, query_distributions
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.systems import indexes
from vbench.systems.indexes import Index
from vbench.workloads import live

COPY_COUNTS = {"3-copies": 3, "12-copies": 12}
MAX_ROWS = 60_000


def _measure_index(context: WorkloadContext, index: Index, truth: GroundTruth) -> dict[str, float]:
    db = context.db
    with indexes.open_search(db, index, truth.data, force_index=True) as search:
        recalls = truth.count_hits(search.search_with_defaults().ids) / K
    (estimate,) = db.fetch_records(
        "SELECT recall, recall_low, recall_high FROM vsearch_recall(%s::regclass)", index.name
    )
    return {
        "rows": index.entry.row_count,
        "target": indexes.get_target_recall(db, index),
        **live.summarize_recalls(recalls),
        **{f"estimated_{name}": value for name, value in estimate.items() if value is not None},
    }


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    for configuration in context.config.select_configurations(COPY_COUNTS):
        data = query_distributions.make_near_copies(context.data, COPY_COUNTS[configuration], MAX_ROWS)
        truth = ground_truth.load_or_compute(data, context.metric)
        for method in context.config.vsearch_methods:
            with context.build_on_shared_table(data, context.metric, method, DEFAULT_COLUMN_TYPE) as index:
                yield context.make_trial(index, configuration, _measure_index(context, index, truth))


def run_workload(context: WorkloadContext) -> Case:
    live.check_query_count(context)
    return context.collect_and_save_case("copies", _run_trials(context))
