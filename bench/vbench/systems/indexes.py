"""Builds and queries the indexes of the systems that run inside PostgreSQL."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace

from vbench import BenchError, K, Matrix
from vbench.datasets.dataset import Dataset
from vbench.measure import memory
from vbench.measure.ef_sweep import PassResult
from vbench.measure.results import BASELINE, IndexResult
from vbench.progress import log_duration, log_progress
from vbench.systems import client, column_types
from vbench.systems.database import BACKEND_PID_QUERY, Database, make_prewarm_statement


@dataclass(frozen=True)
class Method:
    access_method: str
    extension: str
    ef_setting: str
    max_ef: int


GRAPH_METHODS = ("hnsw_ps", "vamana_ps")
SCAN_METHODS = ("etar_scan",)
SUBSET_METHODS = ("linf_subset",)
VSEARCH_METHODS = (*GRAPH_METHODS, *SCAN_METHODS, *SUBSET_METHODS)
METHODS = {
    BASELINE: Method("hnsw", "vector", "hnsw.ef_search", 1000),
    **{name: Method(name, "vsearch_pgvector", "vsearch.ef_search", 100_000) for name in VSEARCH_METHODS},
}


@dataclass(frozen=True)
class Index:
    name: str
    table: str
    column_type: str
    metric: str
    entry: IndexResult
    key_column: str = ""

    @property
    def system(self) -> str:
        return self.entry.system

    @property
    def is_vsearch(self) -> bool:
        return self.system != BASELINE

    @property
    def distance_expression(self) -> str:
        return f"embedding {column_types.OPERATORS[self.metric]} $1::{column_types.format_cast(self.column_type)}"

    @property
    def create_statement(self) -> str:
        return make_create_statement(
            self.name, self.table, self.metric, self.system, self.column_type, self.entry.options, self.key_column
        )

    def make_query(self, k: int, where: str = "", order: str = "{}", select: str = "id", join: str = "") -> str:
        """Return the SQL of a top-`k` query. In `where`, `order` and `select`, {} stands for the distance."""
        clauses = (f"{join} " if join else "") + (f"WHERE {where} " if where else "") + f"ORDER BY {order}"
        return f"SELECT {select} FROM {self.table} {clauses} LIMIT {k}".replace("{}", self.distance_expression)


def make_create_statement(
    name: str, table: str, metric: str, system: str, column_type: str, options: str, key_column: str = ""
) -> str:
    return (
        f"CREATE INDEX {name} ON {table} USING {METHODS[system].access_method}"
        f" (embedding {column_types.get_operator_class(column_type, metric)}{', ' if key_column else ''}{key_column})"
        + (f" WITH ({options})" if options else "")
    )


def create_on_empty_table(
    db: Database, dimensions: int, metric: str, system: str, column_type: str, options: str
) -> Index:
    """Create an empty table and an index on it."""
    table, name = system, f"{system}_{metric}"
    db.create_table(table, column_type, dimensions)
    db.execute(make_create_statement(name, table, metric, system, column_type, options))
    return Index(name, table, column_type, metric, IndexResult(system, column_type, 0, 0, options=options))


def _measure_build(db: Database, statement: str) -> tuple[float, dict[str, int]]:
    """Run the CREATE INDEX `statement`, and return its seconds and its peak resource usage.

    Fail if it uses more processes than the settings allow, since its time would not be comparable.
    """
    max_processes = 1 + int(db.execute("SHOW max_parallel_maintenance_workers"))
    with memory.track_peak_usage(db.execute(BACKEND_PID_QUERY)) as peak:
        seconds = db.time_statement(statement)
    if peak.process_count > max_processes:
        raise BenchError(f"the build used {peak.process_count} processes, where the settings allow {max_processes}")
    return seconds, asdict(peak)


@contextmanager
def build_index(
    db: Database,
    data: Dataset,
    metric: str,
    system: str,
    column_type: str,
    options: str,
    table_owner: str | None = None,
    key_column: str = "",
) -> Iterator[Index]:
    """Yield an index on the table of the system `table_owner`, which defaults to `system`.

    A vsearch index is dropped afterwards. A pgvector index is kept for reuse, with its build time in its comment.
    """
    table = db.load_table(data, table_owner or system, column_type)
    name = f"{table}_{metric}"
    comment, peaks = db.get_comment(name), dict[str, int]()
    if comment is None:
        db.execute(f"DROP INDEX IF EXISTS {name}")
        db.prewarm(table)
        with log_duration(f"building {system} {column_type}"):
            seconds, peaks = _measure_build(
                db, make_create_statement(name, table, metric, system, column_type, options, key_column)
            )
    else:
        seconds = float(comment)
        log_progress(f"reusing {system} {column_type}, built in {seconds:.1f} s")
    if system == BASELINE:
        db.set_comment("INDEX", name, str(seconds))
    entry = IndexResult(
        system,
        column_type,
        len(data.rows),
        seconds,
        db.get_relation_size(name),
        reused=comment is not None,
        options=options,
    )
    yield Index(name, table, column_type, metric, replace(entry, build_peaks=peaks), key_column)
    if system != BASELINE:
        db.execute(f"DROP INDEX {name}")


def time_vacuum(db: Database, index: Index, timeout: float | None = None) -> float:
    """Return the seconds of VACUUM. Without INDEX_CLEANUP ON, it skips indexes when few pages have dead rows."""
    return db.time_statement(f"VACUUM (INDEX_CLEANUP ON) {index.table}", timeout=timeout)


def time_reindex(db: Database, index: Index) -> float:
    """Return the seconds of REINDEX."""
    with log_duration(f"rebuilding {index.system}"):
        return db.time_statement(f"REINDEX INDEX {index.name}")


def time_new_build(db: Database, index: Index) -> float:
    """Drop `index`, and return the seconds of creating it again."""
    db.execute(f"DROP INDEX {index.name}")
    with log_duration(f"building {index.system} again"):
        return db.time_statement(index.create_statement)


def count_lost_rows(db: Database, index: Index) -> int:
    """Return the number of rows that vsearch_check reports as unreachable or missing."""
    with log_duration(f"checking {index.system}"):
        return int(
            db.execute("SELECT unreachable + missing FROM vsearch_check(%s::regclass, heap => true)", index.name)
        )


def get_target_recall(db: Database, index: Index) -> float:
    return float(
        db.execute("SELECT target_recall::numeric FROM vsearch_indexes WHERE index = %s::regclass", index.name)
    )


def get_block_counts(session: client.Client, index: Index) -> tuple[int, int]:
    """Return the index's cumulative counts of shared buffer hits and block reads."""
    session.execute("SELECT pg_stat_force_next_flush()")
    hit, read = session.execute(
        f"SELECT idx_blks_hit || ' ' || idx_blks_read FROM pg_statio_user_indexes WHERE indexrelname = '{index.name}'"
    ).split()
    return int(hit), int(read)


class IndexSearch:
    """Runs passes of queries on one index. `entry` is a copy of the index's result with an empty curve."""

    def __init__(self, index: Index, session: client.Client, sample_query: str) -> None:
        self._method = METHODS[index.system]
        self._index, self.session, self._sample_query = index, session, sample_query
        self.entry, self.max_ef = replace(index.entry, curve=[]), self._method.max_ef

    def _check_plan(self, setting: str) -> None:
        plan = self.session.execute(f"EXPLAIN (FORMAT json) EXECUTE timed({self._sample_query})")
        if f'"Index Name": "{self._index.name}"' not in plan:
            nodes = ", ".join(re.findall(r'"Node Type": "([^"]*)"', plan))
            raise BenchError(
                f"the planner does not use the index of {self.entry.label} on {self.entry.row_count:,} rows"
                f" at {setting}: {nodes}"
            )
        self.entry.plan = json.loads(plan)

    def search(self, ef: int) -> PassResult:
        self.session.execute(f"SET {self._method.ef_setting} = {ef}")
        return self._run_pass(f"ef {ef}")

    def search_with_target(self, target: float, queries: range | None = None) -> PassResult:
        """Run a pass in which vsearch chooses ef for the recall `target`; 0 means the index's own target."""
        self.session.execute(f"RESET {self._method.ef_setting}; SET vsearch.target_recall = {target}")
        return self._run_pass(f"target recall {target}", queries)

    def search_with_defaults(self) -> PassResult:
        return self.search_with_target(0)

    def _run_pass(self, setting: str, queries: range | None = None) -> PassResult:
        # Check before and after, since the server may switch from custom plans to a generic plan during the pass.
        self._check_plan(setting)
        hit_before, read_before = get_block_counts(self.session, self._index)
        ids, seconds = self.session.run_pass(queries)
        hit_after, read_after = get_block_counts(self.session, self._index)
        self._check_plan(setting)
        if read_after > read_before:
            log_progress(
                f"warning: {self.entry.label} read {read_after - read_before} blocks from outside shared_buffers"
            )
        return PassResult(ids, seconds, hit_after - hit_before + read_after - read_before)


def _start_query_client(db: Database, index: Index, queries: Matrix, k: int) -> AbstractContextManager[client.Client]:
    # The client's binary parameters must have a fixed size.
    binary = index.column_type != "sparsevec"
    parameters = (column_types.encode_binary if binary else column_types.encode_text)(index.column_type, queries)
    return client.start_with_statement(db.name, index.make_query(k), parameters, k, binary)


@contextmanager
def connect_search(db: Database, index: Index, queries: Matrix, force_index: bool, k: int) -> Iterator[IndexSearch]:
    """Yield a search on a new connection. `force_index` disables sequential scans, for small tables."""
    with _start_query_client(db, index, queries, k) as session:
        if force_index:
            session.execute("SET enable_seqscan = off")
        yield IndexSearch(index, session, column_types.format_literal(index.column_type, queries[0]))


@contextmanager
def open_search(
    db: Database, index: Index, data: Dataset, force_index: bool = False, k: int = K
) -> Iterator[IndexSearch]:
    """Like connect_search(), but prewarm the index and its table first."""
    db.prewarm(index.table, index.name)
    with connect_search(db, index, data.queries, force_index, k) as search:
        yield search


@contextmanager
def open_table_scan(db: Database, index: Index, queries: Matrix, k: int = K) -> Iterator[Callable[[], float]]:
    """Yield a function that runs `queries` by a serial sequential scan and returns the seconds per query."""
    with _start_query_client(db, index, queries, k) as session:
        session.execute("SET enable_indexscan = off; SET max_parallel_workers_per_gather = 0")
        session.execute(make_prewarm_statement(index.table))
        # ANALYZE runs the query, which warms the new backend.
        first_query = column_types.format_literal(index.column_type, queries[0])
        plan = session.execute(f"EXPLAIN (ANALYZE, FORMAT json) EXECUTE timed({first_query})")
        if '"Seq Scan"' not in plan:
            raise BenchError(f"the exact search of the table of {index.entry.label} is not a sequential scan")
        yield lambda: session.run_pass()[1] / len(queries)
