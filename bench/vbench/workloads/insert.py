"""The insert workload: adds new vectors to the full index, by COPY and by single-row INSERT.

The writing session does the prewarming, since any other backend would take a page fault on each buffer it accesses.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import product

import numpy as np

from vbench import Matrix
from vbench.datasets.dataset import SPARE_ROWS, Dataset
from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case
from vbench.systems import client, column_types
from vbench.systems.database import Database, make_prewarm_statement
from vbench.systems.indexes import SCAN_METHODS, Index

# Nothing reads the new rows, and ids are not indexed.
NEW_ID = -1
# etar_scan only appends to its pending list until that fills a segment. The vectors are inserted this many times, so
# that the time includes flushes.
SCAN_METHOD_REPETITIONS = 20

WriteFunction = Callable[[], object]


@contextmanager
def _prepare_copy(db: Database, index: Index, rows: Matrix) -> Iterator[WriteFunction]:
    stream = list(column_types.generate_copy_data(index.column_type, np.full(len(rows), NEW_ID), rows))
    db.prewarm(index.table, index.name)
    yield lambda: db.copy_from(f"{index.table} (id, embedding)", stream)


@contextmanager
def _prepare_inserts(synchronous_commit: str, db: Database, index: Index, rows: Matrix) -> Iterator[WriteFunction]:
    statement = f"INSERT INTO {index.table} VALUES ({NEW_ID}, $1::{index.column_type})"
    with client.start_with_statement(
        db.name, statement, column_types.encode_binary(index.column_type, rows)
    ) as session:
        session.execute(f"SET synchronous_commit = {synchronous_commit}")
        session.execute(make_prewarm_statement(index.table, index.name))
        yield session.run_pass


WRITERS: dict[str, Callable[[Database, Index, Matrix], AbstractContextManager[WriteFunction]]] = {
    "COPY": _prepare_copy,
    "INSERT, synchronous_commit on": partial(_prepare_inserts, "on"),
    "INSERT, synchronous_commit off": partial(_prepare_inserts, "off"),
}


def _measure_write(db: Database, write: WriteFunction, row_count: int) -> dict[str, float]:
    db.execute("CHECKPOINT")
    position, start = db.get_wal_position(), time.perf_counter()
    write()
    seconds = time.perf_counter() - start
    return {"rate": row_count / seconds, "wal": (db.get_wal_position() - position) / row_count}


def get_new_rows(data: Dataset) -> Matrix:
    return np.vstack([data.spare_vectors, data.queries])[:SPARE_ROWS]


def run_workload(context: WorkloadContext) -> Case:
    rows = get_new_rows(context.data)
    counts = {"rows": len(rows), "query_rows": len(rows) - len(context.data.spare_vectors)}
    trials = []
    for column_type, (variant, writer) in product(context.config.timed_types, WRITERS.items()):
        with context.copy_database(column_type) as db:
            for index in context.get_write_indexes(column_type):
                repetitions = SCAN_METHOD_REPETITIONS if index.system in SCAN_METHODS else 1
                with writer(db, index, np.tile(rows, (repetitions, 1))) as write:
                    cost = _measure_write(db, write, repetitions * len(rows))
                trials.append(
                    context.make_trial(index, f"{column_type}, {variant}", counts | {"repetitions": repetitions} | cost)
                )
    return context.make_case("insert", trials)
