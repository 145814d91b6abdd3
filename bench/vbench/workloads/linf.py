"""The workloads of linf_subset: exact search, vsearch_linf_nearest as the dimensions grow, and the build."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from vbench import K
from vbench.datasets import ground_truth
from vbench.datasets.dataset import Dataset
from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import client, column_types, database, indexes, kernel
from vbench.systems.database import Database
from vbench.systems.indexes import Index
from vbench.workloads import linear, scan

COLUMN_TYPE = "real[]"
LOADED, BUILT = "created empty, then COPY", "built"
NEAREST_METHODS = ("subset", "tree")
DIMENSION_DIVISORS = (50, 5, 1)
ROW_DIVISORS = (10, 1)
SEGMENT_ROWS = 1000
BUILD_MEMORY = "64MB"


@contextmanager
def _create_database(context: WorkloadContext) -> Iterator[Database]:
    """Yield a temporary database whose builds use PostgreSQL's default maintenance_work_mem."""
    with database.create_temporary_database(context.config.extensions) as db:
        db.execute(f"ALTER DATABASE {db.name} SET maintenance_work_mem = '{BUILD_MEMORY}'")
        db.reconnect()
        yield db


def _get_subset_size(db: Database, index: Index) -> int:
    return int(db.execute("SELECT cardinality(vsearch_linf_coordinates(%s::regclass))", index.name))


def _run_search_trial(
    context: WorkloadContext, db: Database, index: Index, variant: str, metrics: dict[str, float]
) -> Trial:
    data, truth = context.data, ground_truth.load_or_compute(context.data, context.metric)
    db.execute("CHECKPOINT")
    with (
        log_duration(f"{variant}: queries"),
        indexes.open_search(db, index, data) as search,
        indexes.open_table_scan(db, index, data.queries[: scan.SQL_QUERIES]) as table_scan,
    ):
        seconds, passes = scan.interleave_passes(search, {"sql_seconds": table_scan}, context.config.passes)
    with log_duration(f"{variant}: vsearch_recall"), db.create_queries_view(data, COLUMN_TYPE) as view:
        statement = "SELECT distance_computations FROM vsearch_recall(%s::regclass, %s, queries => %s::regclass)"
        vectors_read = db.execute(statement, index.name, K, view)
    metrics = metrics | seconds | {"wrong_results": max(truth.count_wrong_results(result.ids) for result in passes)}
    metrics |= {
        "vectors_read": vectors_read,
        "subset": _get_subset_size(db, index),
        "size": db.get_relation_size(index.name),
    }
    advice = db.execute("SELECT advice FROM vsearch_indexes WHERE index = %s::regclass", index.name)
    return context.make_trial(index, variant, metrics, advice)


def _run_search_trials(context: WorkloadContext, method: str) -> Iterator[Trial]:
    """Yield the trials of both variants. They share one table, because loading it is the slowest step."""
    row_count, dimensions = context.data.rows.shape
    with _create_database(context) as db:
        index = indexes.create_on_empty_table(
            db, dimensions, context.metric, method, COLUMN_TYPE, context.config.get_index_options(method)
        )
        with log_duration(f"loading {row_count:,} rows into an empty index"):
            db.copy_from(
                index.table, column_types.generate_copy_data(COLUMN_TYPE, np.arange(row_count), context.data.rows)
            )
        index = replace(index, entry=replace(index.entry, row_count=row_count))
        yield _run_search_trial(context, db, index, LOADED, {})
        build_seconds = indexes.time_reindex(db, index)
        db.execute(f"VACUUM ANALYZE {index.table}")
        yield _run_search_trial(context, db, index, BUILT, {"build_seconds": build_seconds})


def run_search_workload(context: WorkloadContext) -> Case:
    return context.make_case(
        "linf", (trial for method in context.config.vsearch_methods for trial in _run_search_trials(context, method))
    )


def _measure_nearest(
    db: Database, index: Index, truth: ground_truth.GroundTruth, nearest_method: str
) -> dict[str, float]:
    # The client reads one bigint from each row, so the three values are returned as three rows.
    statement = (
        "SELECT unnest(ARRAY[id, coordinates_read, ceil(guarantee)::bigint])"
        f" FROM vsearch_linf_nearest('{index.name}', $1::{COLUMN_TYPE}, '{nearest_method}')"
        f" JOIN {index.table} t ON t.ctid = row_ctid"
    )
    with client.start_with_statement(
        db.name, statement, column_types.encode_binary(COLUMN_TYPE, truth.data.queries), k=3
    ) as session:
        before = sum(indexes.get_block_counts(session, index))
        rows, _ = session.run_pass()
        pages = sum(indexes.get_block_counts(session, index)) - before
    ids, coordinates, guarantees = rows.T
    ratios = truth.compute_approximation_ratios(ids)
    metrics = {"coordinates": coordinates.mean(), "pages": pages / len(ids), "guarantee": guarantees.max()}
    metrics |= {"mean_ratio": ratios.mean(), "worst_ratio": ratios.max()}
    return {name: float(value) for name, value in metrics.items()}


def _run_nearest_trials(context: WorkloadContext, method: str, data: Dataset) -> Iterator[Trial]:
    truth = ground_truth.load_or_compute(data, context.metric, k=1)
    with (
        _create_database(context) as db,
        indexes.build_index(db, data, context.metric, method, COLUMN_TYPE, "branching=2") as index,
    ):
        sizes = {"dimensions": data.rows.shape[1], "subset": _get_subset_size(db, index)}
        db.flush_statistics()
        for nearest_method in NEAREST_METHODS:
            yield context.make_trial(index, nearest_method, sizes | _measure_nearest(db, index, truth, nearest_method))


def run_nearest_workload(context: WorkloadContext) -> Case:
    subsets = [context.data.take_dimensions(context.data.rows.shape[1] // divisor) for divisor in DIMENSION_DIVISORS]
    trials = (
        t
        for method in context.config.vsearch_methods
        for data in subsets
        for t in _run_nearest_trials(context, method, data)
    )
    return context.make_case("linf-nearest", trials)


def _run_build_trial(context: WorkloadContext, method: str, data: Dataset) -> Trial:
    (row_count, dimensions), truth = data.rows.shape, ground_truth.load_or_compute(data, context.metric)
    with _create_database(context) as db, ExitStack() as stack:
        build = linear.build_with_peak_memory(
            db, data, context.metric, method, COLUMN_TYPE, f"segment_rows={SEGMENT_ROWS}"
        )
        index, build_memory = stack.enter_context(build)
        db.execute("CHECKPOINT")
        with log_duration("timing the all-pairs kernel"):
            metrics = {
                "rows": row_count,
                "kernel_seconds": kernel.time_pair_kernel(row_count, dimensions, SEGMENT_ROWS),
            }
        search = stack.enter_context(indexes.open_search(db, index, data, force_index=True))
        metrics |= {
            "wrong_results": truth.count_wrong_results(search.search_with_defaults().ids),
            "size": db.get_relation_size(index.name),
        }
    metrics |= {"build_seconds": index.entry.build_seconds, "build_memory": build_memory}
    return context.make_trial(index, f"{row_count:,} rows", metrics)


def run_build_workload(context: WorkloadContext) -> Case:
    subsets = [context.data.take_rows(len(context.data.rows) // divisor) for divisor in ROW_DIVISORS]
    return context.make_case(
        "linf-build",
        (_run_build_trial(context, name, data) for name in context.config.vsearch_methods for data in subsets),
    )
