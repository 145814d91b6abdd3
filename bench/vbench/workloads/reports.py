"""The reports workload: times vsearch's measurement functions against the equivalent exact queries in SQL."""

from vbench import K
from vbench.measure import lid
from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import indexes
from vbench.systems.indexes import Index

# The functions' default sample sizes.
RECALL_QUERIES = 300
LID_QUERIES = lid.DEFAULT_SAMPLE_SIZE
# Every exact query reads the whole table, so the time of a few is scaled to all.
TIMED_QUERIES = 10


def _time_exact_query(context: WorkloadContext, index: Index, k: int) -> float:
    with indexes.open_table_scan(context.db, index, context.data.queries[:TIMED_QUERIES], k) as scan:
        return min(scan() for _ in range(context.config.passes))


def _run_trial(context: WorkloadContext, index: Index) -> Trial:
    db, metrics = context.db, {}
    db.prewarm(index.table, index.name)
    for name, statement, query_count, k in (
        ("recall", f"SELECT * FROM vsearch_recall('{index.name}')", RECALL_QUERIES, K),
        ("lid", lid.make_statement(index), LID_QUERIES, lid.NEIGHBOR_COUNT),
    ):
        with log_duration(f"{index.entry.label}: vsearch_{name} and exact queries"):
            metrics[name] = min(db.time_statement(statement) for _ in range(context.config.passes))
            metrics[f"{name}_sql"] = query_count * _time_exact_query(context, index, k)
    with log_duration(f"{index.entry.label}: vsearch_scaling_report"):
        metrics["report"] = db.time_statement(f"SELECT vsearch_scaling_report('{index.name}')")
    return context.make_trial(index, index.column_type, metrics)


def run_workload(context: WorkloadContext) -> Case:
    config = context.config
    built_indexes = (
        context.get_index(name, column_type) for column_type in config.timed_types for name in config.vsearch_methods
    )
    return context.make_case("reports", (_run_trial(context, index) for index in built_indexes))
