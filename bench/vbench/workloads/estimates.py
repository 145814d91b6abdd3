"""The estimates workload: compares vsearch_recall and vsearch_lid with values computed outside the extension."""

from collections.abc import Iterator

from vbench import K
from vbench.datasets import ground_truth
from vbench.measure import lid, recall_targets
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems.indexes import Index

STORED, HELD_OUT = "stored rows", "held-out queries"
INDEX_DEFAULT_TARGET = 0


def _compare_recall_estimates(context: WorkloadContext, index: Index, view: str) -> Iterator[Trial]:
    truth = ground_truth.load_or_compute(context.data, context.metric, k=max(recall_targets.K_VALUES))
    with recall_targets.open_evaluator(context.db, index, truth, K) as evaluator:
        reference_recall = evaluator.measure_with_target(INDEX_DEFAULT_TARGET).recall
    for variant, queries in ((STORED, None), (HELD_OUT, view)):
        with log_duration(f"{index.system}: vsearch_recall on {variant}"):
            (record,) = context.db.fetch_records(
                "SELECT * FROM vsearch_recall(%s::regclass, queries => %s::regclass)", index.name, queries
            )
        yield context.make_trial_from_record(index, variant, record | {"reference": reference_recall})


def run_workload(context: WorkloadContext) -> Case:
    db, data = context.db, context.data
    built_indexes = [context.get_index(name, DEFAULT_COLUMN_TYPE) for name in context.config.vsearch_methods]
    with db.create_queries_view(data, DEFAULT_COLUMN_TYPE) as view:
        trials = [trial for index in built_indexes for trial in _compare_recall_estimates(context, index, view)]
    trials += [
        context.make_trial_from_record(index, lid.VARIANT, lid.compare_with_numpy(db, index, data))
        for index in built_indexes[:1]
    ]
    return context.make_case("estimates", trials)
