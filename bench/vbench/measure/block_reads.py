"""Counts the blocks that queries read into shared buffers. The database needs the extension pg_buffercache."""

import numpy as np

from vbench.datasets.ground_truth import Doubles
from vbench.measure.plans import Plan, SystemConnection
from vbench.systems.client import Client

EMPTY_CACHE_QUERIES = 200
# The statistics of a table include its indexes and TOAST relations. No plan here uses a second index.
BLOCK_READS_QUERY = (
    "SELECT idx_blks_read || ' ' || heap_blks_read + coalesce(toast_blks_read + tidx_blks_read, 0)"
    " FROM pg_statio_user_tables WHERE relid = '{}'::regclass"
)


def _get_block_reads(connection: SystemConnection) -> Doubles:
    """Return the cumulative block reads of the index and of the table."""
    connection.session.execute("SELECT pg_stat_force_next_flush()")
    return np.array(connection.session.execute(BLOCK_READS_QUERY.format(connection.index.table)).split(), float)


def _evict_buffers(session: Client) -> None:
    session.execute("SELECT pg_buffercache_evict_all()")


def count_reads_with_empty_cache(plan: Plan) -> tuple[Doubles, int]:
    """Evict every buffer before each query. Return the reads of the index and of the table, and the query count."""
    session, count = plan.connection.session, min(EMPTY_CACHE_QUERIES, len(plan.query_set.queries))
    before = _get_block_reads(plan.connection)
    for query in range(count):
        plan.prepare(session, queries=slice(query, query + 1))
        _evict_buffers(session)
        session.run_pass()
    return _get_block_reads(plan.connection) - before, count


def count_reads_with_full_cache(plan: Plan, fill_plan: Plan | None = None) -> tuple[Doubles, int]:
    """Like count_reads_with_empty_cache(), but evict once, and count only the second half of the queries.

    The first half fills the buffers. If it is too short for that, the queries of `fill_plan` must precede it.
    """
    session, half = plan.connection.session, (len(plan.query_set.queries) + 1) // 2
    _evict_buffers(session)
    if fill_plan:
        fill_plan.prepare(session)
        session.run_pass()
    for queries in (slice(half), slice(-half, None)):
        plan.prepare(session, queries=queries)
        before = _get_block_reads(plan.connection)
        session.run_pass()
    return _get_block_reads(plan.connection) - before, half
