"""The linear workload: time, index size and private memory as the row count doubles."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vbench.datasets import ground_truth
from vbench.datasets.dataset import Dataset
from vbench.measure import memory
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.systems import database, indexes
from vbench.systems.database import BACKEND_PID_QUERY, Database
from vbench.systems.indexes import Index

ROW_DIVISORS = (8, 4, 2, 1)


@contextmanager
def build_with_peak_memory(
    db: Database, data: Dataset, metric: str, method: str, column_type: str, options: str
) -> Iterator[tuple[Index, int]]:
    """Yield the index and the backend's peak private memory during the build, in bytes."""
    db.load_table(data, method, column_type)
    db.reconnect()  # A new backend has no memory allocated by loading.
    with indexes.build_index(db, data, metric, method, column_type, options) as index:
        yield index, index.entry.build_peaks["private_bytes"]


def _run_trial(context: WorkloadContext, method: str, data: Dataset) -> Trial:
    config, truth = context.config, ground_truth.load_or_compute(data, context.metric)
    with database.create_temporary_database(config.extensions) as db, ExitStack() as stack:
        build = build_with_peak_memory(
            db, data, context.metric, method, DEFAULT_COLUMN_TYPE, config.get_index_options(method)
        )
        index, build_memory = stack.enter_context(build)
        db.execute("CHECKPOINT")
        search = stack.enter_context(indexes.open_search(db, index, data))
        with memory.track_peak_usage(int(search.session.execute(BACKEND_PID_QUERY))) as query_peak:
            recall = truth.compute_recall(search.search_with_defaults().ids)
        seconds = min(search.search_with_defaults().seconds for _ in range(config.passes)) / len(data.queries)
        metrics = {
            "rows": len(data.rows),
            "recall": recall,
            "seconds": seconds,
            "size": db.get_relation_size(index.name),
        }
    metrics |= {
        "build_seconds": index.entry.build_seconds,
        "build_memory": build_memory,
        "memory": query_peak.private_bytes,
    }
    return context.make_trial(index, f"{len(data.rows):,} rows", metrics)


def run_workload(context: WorkloadContext) -> Case:
    subsets = [context.data.take_rows(len(context.data.rows) // divisor) for divisor in ROW_DIVISORS]
    return context.make_case(
        "linear", (_run_trial(context, method, data) for method in context.config.vsearch_methods for data in subsets)
    )
