"""The update workload: new row versions with an unchanged vector, which still need an entry in every index."""

from collections.abc import Iterator

from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case, Trial

UPDATED_ROWS = 2000


def _run_trials(context: WorkloadContext, column_type: str) -> Iterator[Trial]:
    ids = context.data.shuffle_ids()[:UPDATED_ROWS].tolist()
    with context.copy_database(column_type) as db:
        for index in context.get_write_indexes(column_type):
            # Changing an indexed column rules out a HOT update.
            db.prewarm(index.table, index.name, db.create_id_index(index.table))
            metrics: dict[str, float] = {"rows": len(ids), "size_before": db.get_relation_size(index.name)}
            seconds = db.time_statement(f"UPDATE {index.table} SET id = -1 - id WHERE id = ANY (%s::bigint[])", ids)
            metrics |= {"rate": len(ids) / seconds, "size_after": db.get_relation_size(index.name)}
            yield context.make_trial(index, column_type, metrics)


def run_workload(context: WorkloadContext) -> Case:
    return context.make_case(
        "update", (trial for column_type in context.config.timed_types for trial in _run_trials(context, column_type))
    )
