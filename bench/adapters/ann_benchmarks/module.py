"""The algorithm that config.yml names. It connects to the server in libpq's environment variables."""

import struct
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import sql
from psycopg.adapt import Dumper
from psycopg.pq import Format

# The operator class and operator of each metric.
METRICS = {"angular": ("cosine_ops", "<=>"), "euclidean": ("l2_ops", "<->")}

REAL = psycopg.postgres.types["float4"]


class RealArrayDumper(Dumper):
    """Sends a NumPy vector as a binary real[]. Converting it to a list would take longer than the search."""

    format = Format.BINARY
    oid = REAL.array_oid

    def dump(self, obj: NDArray[np.floating]) -> bytes:
        elements = np.empty(len(obj), [("length", ">i4"), ("value", ">f4")])
        elements["length"] = 4
        elements["value"] = obj
        # One dimension, no NULLs, the element type, the length, and the lower bound.
        return struct.pack(">5i", 1, 0, REAL.oid, len(obj), 1) + elements.tobytes()


class Vsearch:
    """Has the methods of ann-benchmarks' BaseANN. The query argument is the target recall."""

    def __init__(self, metric: str, method: str, index_options: dict[str, Any]) -> None:
        if metric not in METRICS:
            raise ValueError(f"metric is {metric!r}, expected one of {', '.join(METRICS)}")
        self._operator_class, operator = METRICS[metric]
        self._method = method
        self._index_options = index_options
        self._target_recall: float | None = None
        self._batch_results: list[list[int]] = []
        self._search_sql = f"SELECT id FROM ann_items ORDER BY embedding {operator} %b LIMIT {{}}"

        self._connection = psycopg.connect(autocommit=True)
        self._connection.adapters.register_dumper(np.ndarray, RealArrayDumper)
        self._cursor = self._connection.cursor(binary=True)
        self._cursor.execute("CREATE EXTENSION IF NOT EXISTS vsearch")
        self._cursor.execute("DROP TABLE IF EXISTS ann_items")

    def fit(self, vectors: NDArray[np.floating]) -> None:
        self._cursor.execute("CREATE TABLE ann_items (id int, embedding real[])")
        self._cursor.execute("ALTER TABLE ann_items ALTER embedding SET STORAGE MAIN")
        with self._cursor.copy("COPY ann_items FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int4", REAL.array_oid])
            for row in enumerate(vectors):
                copy.write_row(row)

        statement = sql.SQL("CREATE INDEX ann_items_idx ON ann_items USING {} (embedding {})").format(
            sql.Identifier(self._method), sql.Identifier(self._operator_class)
        )
        if self._index_options:
            options = [sql.SQL("{} = {}").format(sql.Identifier(k), v) for k, v in self._index_options.items()]
            statement += sql.SQL(" WITH ({})").format(sql.SQL(", ").join(options))
        self._cursor.execute(statement)
        self._cursor.execute("VACUUM ANALYZE ann_items")

    def set_query_arguments(self, target_recall: float) -> None:
        self._target_recall = target_recall
        self._cursor.execute("SELECT set_config('vsearch.target_recall', %s, false)", [str(target_recall)])

    def query(self, vector: NDArray[np.floating], k: int) -> list[int]:
        # With a constant LIMIT, the server keeps one generic plan.
        self._cursor.execute(self._search_sql.format(int(k)), [vector], prepare=True)
        return [row_id for (row_id,) in self._cursor.fetchall()]

    def batch_query(self, vectors: NDArray[np.floating], k: int) -> None:
        self._batch_results = [self.query(vector, k) for vector in vectors]

    def get_batch_results(self) -> list[list[int]]:
        return self._batch_results

    def get_memory_usage(self) -> float:
        """Return the size of the index in kilobytes."""
        self._cursor.execute("SELECT coalesce(pg_relation_size(to_regclass('ann_items_idx')), 0)")
        return float(self._cursor.fetchall()[0][0]) / 1024

    def get_additional(self) -> dict[str, Any]:
        return {}

    def done(self) -> None:
        self._cursor.execute("DROP TABLE IF EXISTS ann_items")
        self._connection.close()

    def __str__(self) -> str:
        return f"Vsearch({self._method}, {self._index_options}, target_recall={self._target_recall})"
