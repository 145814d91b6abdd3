"""The benchmark's database, and loading tables into it.

Relation names consist of a digest of the rows and fixed words, so no user-supplied name reaches SQL.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import psycopg
from psycopg import pq, sql
from psycopg.rows import dict_row

from vbench import BenchError, Ids
from vbench.datasets.dataset import Dataset, compute_digest
from vbench.progress import log_duration
from vbench.systems import column_types

DATABASE_NAME = "vbench"
BACKEND_PID_QUERY = "SELECT pg_backend_pid()"
QUERIES_VIEW = "held_out_queries"


def make_prewarm_statement(table: str, *indexes: str) -> str:
    """Return SQL that loads `table`, its TOAST relations and `indexes` into shared buffers."""
    return (
        "SELECT count(pg_prewarm(r.oid))"
        " FROM pg_class t LEFT JOIN pg_index toast ON toast.indrelid = t.reltoastrelid, pg_class r"
        f" WHERE t.oid = '{table}'::regclass"
        f" AND r.oid = ANY (ARRAY[t.oid, t.reltoastrelid, toast.indexrelid] || '{{{','.join(indexes)}}}'::regclass[])"
    )


def _execute_in_default_database(statement: str) -> None:
    with psycopg.connect(autocommit=True) as connection:
        connection.execute(statement)


def _drop_database(name: str) -> None:
    _execute_in_default_database(f"DROP DATABASE IF EXISTS {name} (FORCE)")


class Database:
    def __init__(self, name: str) -> None:
        self.name = name
        self._tables: set[str] = set()
        self._connect()

    def _connect(self) -> None:
        self._connection: psycopg.Connection[Any] = psycopg.connect(dbname=self.name, autocommit=True)
        self.execute("SET max_parallel_maintenance_workers = 0")

    def close(self) -> None:
        self._connection.close()

    def reconnect(self) -> None:
        self.close()
        self._connect()

    @contextmanager
    def clone(self, suffix: str = "copy") -> Iterator["Database"]:
        """Yield a temporary copy, none of which is in shared buffers. No client may be connected to the original."""
        name = f"{self.name}_{suffix}"
        _drop_database(name)
        self.close()
        with log_duration(f"copying the database {self.name}"):
            _execute_in_default_database(f"CREATE DATABASE {name} TEMPLATE {self.name} STRATEGY FILE_COPY")
        self._connect()
        with _open_temporary_database(name) as database:
            yield database

    def install_extensions(self, extensions: Iterable[str]) -> None:
        for extension in ("pg_prewarm", "vector", *extensions):
            self.execute(f"CREATE EXTENSION IF NOT EXISTS {extension} CASCADE")

    def execute(self, statement: str, *parameters: object) -> Any:
        """Execute `statement` and return the first value of its first row, or None."""
        cursor = self._connection.execute(statement, parameters or None, prepare=False)
        row = cursor.fetchone() if cursor.description else None
        return row[0] if row else None

    def fetch_records(self, statement: str, *parameters: object) -> list[dict[str, Any]]:
        """Return the rows of `statement` as dictionaries keyed by column name."""
        with self._connection.cursor(row_factory=dict_row) as cursor:
            return cursor.execute(statement, parameters or None, prepare=False).fetchall()

    def time_statement(self, statement: str, *parameters: object, timeout: float | None = None) -> float:
        """Return the seconds that `statement` takes.

        `timeout` is in seconds. A checkpoint comes first, so that every system writes full-page images under the same
        conditions.
        """
        self.execute("CHECKPOINT")
        self.execute(f"SET statement_timeout = {math.ceil(1000 * (timeout or 0))}")
        try:
            start = time.perf_counter()
            self.execute(statement, *parameters)
            return time.perf_counter() - start
        finally:
            if not self._connection.broken:
                self.execute("RESET statement_timeout")

    def prepare_statement(self, name: str, statement: str) -> None:
        self.execute(f"PREPARE {name} AS {statement}")

    def time_prepared(self, name: str, parameters: list[bytes]) -> float:
        """Return the seconds of one libpq call of the statement `name`, which must return or change a row."""
        call, encoded, binary = self._connection.pgconn.exec_prepared, name.encode(), [1] * len(parameters)
        start = time.perf_counter()
        result = call(encoded, parameters, binary, 1)
        seconds = time.perf_counter() - start
        if result.status not in (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK):
            raise BenchError(f"{name}: {result.get_error_message()}")
        if not result.command_tuples:
            raise BenchError(f"{name}: the statement returned or changed no row")
        return seconds

    def create_id_index(self, table: str) -> str:
        """Create a B-tree on `table`.id and return its name."""
        self.execute(f"CREATE INDEX {table}_id ON {table} (id)")
        return f"{table}_id"

    def get_relation_size(self, relation: str) -> int:
        return int(self.execute("SELECT pg_relation_size(%s::regclass)", relation))

    def get_wal_position(self) -> int:
        return int(self.execute("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    def copy_from(self, table: str, stream: Iterable[bytes]) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
            for block in stream:
                copy.write(block)

    def delete_rows(self, table: str, ids: Ids) -> None:
        self.execute(f"DELETE FROM {table} WHERE id IN (SELECT unnest(%s::bigint[]))", ids.tolist())

    def drop_other_relations(self, relations: list[str]) -> None:
        """Drop every table and index that is not in `relations`."""
        for kind, relkind in (("TABLE", "r"), ("INDEX", "i")):
            others = self.execute(
                "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class"
                " WHERE relnamespace = 'public'::regnamespace AND relkind::text = %s AND relname <> ALL (%s)",
                relkind,
                relations,
            )
            if others:
                self.execute(f"DROP {kind} {others}")

    def get_comment(self, relation: str) -> str | None:
        """Return the comment on `relation`, or None. A comment marks the relation as complete and reusable."""
        comment: str | None = self.execute("SELECT obj_description(to_regclass(%s), 'pg_class')", relation)
        return comment

    def set_comment(self, kind: str, relation: str, comment: str) -> None:
        self.execute(f"COMMENT ON {kind} {relation} IS {sql.quote(comment)}")

    def create_table(self, name: str, column_type: str, dimensions: int, labels: Iterable[str] = ()) -> None:
        self.execute(f"DROP TABLE IF EXISTS {name}")
        fields = [
            f"embedding {column_types.format_declaration(column_type, dimensions)}",
            *(f"{label} int" for label in labels),
        ]
        self.execute(f"CREATE TABLE {name} (id bigint NOT NULL, {', '.join(fields)})")

    def load_table(self, data: Dataset, system: str, column_type: str) -> str:
        """Create and load a table of `data` unless it exists, and return its name.

        Each system has its own table, so that the planner can choose only that system's index.
        """
        name = f"t{data.key}_{system}_{column_type.rstrip('[]')}"
        if labels := list(data.labels.values()):
            name += f"_{compute_digest(np.stack(labels))[:6]}"
        self._tables.add(name)
        if self.get_comment(name) is None:
            with log_duration(f"loading {len(data.rows):,} rows for {system} {column_type}"):
                self.create_table(name, column_type, data.rows.shape[1], data.labels)
                self.copy_from(
                    name, column_types.generate_copy_data(column_type, np.arange(len(data.rows)), data.rows, labels)
                )
                self.execute(f"VACUUM ANALYZE {name}")
                self.set_comment("TABLE", name, "loaded")
        return name

    def load_queries_table(self, data: Dataset, column_type: str) -> str:
        return self.load_table(replace(data, rows=data.queries, labels={}), "queries", column_type)

    @contextmanager
    def create_queries_view(self, data: Dataset, column_type: str) -> Iterator[str]:
        """Yield the name of a view with the queries in its first column, as vsearch's functions require."""
        table = self.load_queries_table(data, column_type)
        self.execute(f"CREATE TEMPORARY VIEW {QUERIES_VIEW} AS SELECT embedding FROM {table}")
        yield QUERIES_VIEW
        self.execute(f"DROP VIEW {QUERIES_VIEW}")

    def drop_tables(self) -> None:
        while self._tables:
            self.execute(f"DROP TABLE {self._tables.pop()}")

    def prewarm(self, table: str, *indexes: str) -> None:
        self.execute(make_prewarm_statement(table, *indexes))
        # Otherwise this connection's pending block counts could be flushed during a timed pass.
        self.flush_statistics()

    def flush_statistics(self) -> None:
        self.execute("SELECT pg_stat_force_next_flush()")


@contextmanager
def _open_temporary_database(name: str) -> Iterator[Database]:
    try:
        with closing(Database(name)) as database:
            yield database
    finally:
        _drop_database(name)


@contextmanager
def create_temporary_database(extensions: list[str]) -> Iterator[Database]:
    """Yield a temporary database that has `extensions` and no tables."""
    name = f"{DATABASE_NAME}_temporary"
    _drop_database(name)
    _execute_in_default_database(f"CREATE DATABASE {name} TEMPLATE template0")
    with _open_temporary_database(name) as database:
        database.install_extensions(extensions)
        yield database


@contextmanager
def connect(extensions: list[str], reuse: bool, name: str = DATABASE_NAME) -> Iterator[Database]:
    """Yield the database `name` on the server that the PG* variables name. Without `reuse`, recreate it."""
    if not reuse:
        _drop_database(name)
    with suppress(psycopg.errors.DuplicateDatabase):
        _execute_in_default_database(f"CREATE DATABASE {name} TEMPLATE template0")
    with closing(Database(name)) as database:
        # A reused database may contain the SQL objects and indexes of an older build of vsearch.
        database.execute("DROP EXTENSION IF EXISTS vsearch CASCADE")
        database.install_extensions(extensions)
        yield database
