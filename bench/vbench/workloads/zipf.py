"""The zipf workload: the size, build time and insert rate of an index with many tenants, and of one without the key."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from vbench import Ids, Matrix
from vbench.datasets import tenant_labels
from vbench.measure.context import KEYED_TABLE_OWNER, VSEARCH, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.systems import column_types, database, indexes
from vbench.systems.database import Database
from vbench.systems.indexes import Index
from vbench.workloads.insert import NEW_ID

TENANT_COUNT = 10_000
COLUMN = "tenant"
# The two indexes alternate after this many rows.
BLOCK_ROWS = 100

Writer = Callable[[Database, Index, Matrix, Ids], float]


def _time_copy(db: Database, index: Index, rows: Matrix, tenants: Ids) -> float:
    stream = list(column_types.generate_copy_data(index.column_type, np.full(len(rows), NEW_ID), rows, [tenants]))
    start = time.perf_counter()
    db.copy_from(index.table, stream)
    return time.perf_counter() - start


def _time_inserts(db: Database, index: Index, rows: Matrix, tenants: Ids) -> float:
    vectors, keys = column_types.encode_binary(index.column_type, rows), column_types.encode_numbers(tenants, "i4")
    return sum(
        db.time_prepared(index.table, [vector.tobytes(), key.tobytes()])
        for vector, key in zip(vectors, keys, strict=True)
    )


WRITERS: dict[str, Writer] = {"copy": _time_copy, "insert": _time_inserts}


def _measure_rates(db: Database, pair: dict[str, Index], name: str, rows: Matrix, tenants: Ids) -> dict[str, float]:
    """Return the rows per second at which the writer `name` adds `rows` to each index of `pair`."""
    seconds = dict.fromkeys(pair, 0.0)
    db.execute("CHECKPOINT")
    for start in range(0, len(rows), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        for prefix, index in pair.items():
            seconds[prefix] += WRITERS[name](db, index, rows[block], tenants[block])
    return {f"{prefix}_{name}_rate": len(rows) / total for prefix, total in seconds.items()}


def _run_trial(context: WorkloadContext, method: str) -> Trial:
    row_count, new_rows = len(context.data.rows), np.vstack([context.data.spare_vectors, context.data.queries])
    tenants = tenant_labels.sample_zipf_labels(TENANT_COUNT, row_count + len(new_rows))
    data, metrics = replace(context.data, labels={COLUMN: tenants[:row_count]}), dict[str, float]()
    column_type, options = context.default_column_type, context.config.get_index_options(method)
    with ExitStack() as stack:
        db = stack.enter_context(database.create_temporary_database(context.config.extensions))
        build = partial(indexes.build_index, db, data, context.metric, method, column_type, options)
        pair = {
            "unkeyed": stack.enter_context(build(VSEARCH)),
            "keyed": stack.enter_context(build(KEYED_TABLE_OWNER, COLUMN)),
        }
        for prefix, index in pair.items():
            metrics |= {
                f"{prefix}_seconds": index.entry.build_seconds,
                f"{prefix}_size": db.get_relation_size(index.name),
            }
            db.prewarm(index.table, index.name)
            db.prepare_statement(index.table, f"INSERT INTO {index.table} VALUES ({NEW_ID}, $1, $2)")
        db.execute("SET synchronous_commit = off")
        for name, part in zip(WRITERS, np.array_split(np.arange(len(new_rows)), len(WRITERS)), strict=True):
            metrics |= _measure_rates(db, pair, name, new_rows[part], tenants[row_count + part])
        return context.make_trial(pair["keyed"], f"{len(np.unique(data.labels[COLUMN])):,} tenants", metrics)


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("zipf", (_run_trial(context, name) for name in context.config.vsearch_methods))
