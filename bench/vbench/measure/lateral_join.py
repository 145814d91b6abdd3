"""Runs all queries in one LATERAL join, so that their time includes no round trip and no executor startup."""

import json
import time

import numpy as np

from vbench import BenchError, K
from vbench.measure import plans
from vbench.measure.ef_sweep import PassResult
from vbench.measure.plans import SystemConnection
from vbench.systems.column_types import OPERATORS


class LateralJoin:
    """The join of the first column of `queries_table`, in id order, with each vector's K nearest rows."""

    def __init__(self, connection: SystemConnection, queries_table: str, query_count: int) -> None:
        self._session, self._query_count = connection.session, query_count
        index, operator = connection.index, OPERATORS[connection.index.metric]
        self._session.execute("RESET ALL; SET jit = off; SET max_parallel_workers_per_gather = 0; DEALLOCATE ALL")
        # The planner folds an immutable function into a constant, so the query vectors are in memory as a library's
        # are. Reading them from the table would add the time of detoasting them.
        self._session.execute(
            f"CREATE OR REPLACE FUNCTION pg_temp.get_queries() RETURNS {index.column_type}[] IMMUTABLE"
            f" RETURN (SELECT array_agg(embedding ORDER BY id) FROM {queries_table})"
        )
        self._session.execute(
            "PREPARE timed AS SELECT array_to_json(array_agg(nearest.id))"
            " FROM (SELECT unnest(pg_temp.get_queries()) AS query) queries,"
            f" LATERAL (SELECT id FROM {index.table} ORDER BY embedding {operator} query LIMIT {K}) nearest"
        )
        # EXPLAIN also makes the cached plan, outside any timed pass.
        self.nodes = plans.describe_plan(self._session.execute("EXPLAIN (COSTS off, FORMAT json) EXECUTE timed"), index)

    def search(self, ef: int) -> PassResult:
        self._session.execute(f"SET vsearch.ef_search = {ef}")
        start = time.perf_counter()
        response = self._session.execute("EXECUTE timed")
        seconds = time.perf_counter() - start
        ids = np.array(json.loads(response), np.int64)
        if len(ids) != self._query_count * K:
            raise BenchError(
                f"the LATERAL join returned {len(ids)} rows for {self._query_count} queries with LIMIT {K}"
            )
        return PassResult(ids.reshape(-1, K), seconds)
