"""The clients workload: queries per second on two concurrent connections, compared with one."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from vbench.datasets import ground_truth
from vbench.measure.context import WorkloadContext
from vbench.measure.curves import TARGET_RECALLS, find_bracket, get_reachable_recall
from vbench.measure.ef_sweep import sweep_ef
from vbench.measure.results import Case
from vbench.systems import client, indexes
from vbench.systems.indexes import Index

PASS_SECONDS = 2.0


class _ClientPair:
    """Two warmed-up connections to one index, at the first ef that reaches the target recall."""

    def __init__(self, stack: ExitStack, context: WorkloadContext, index: Index) -> None:
        data = context.data
        # If both clients ran the same query at once, each would find the other's pages in the CPU cache.
        staggered = replace(data, queries=np.roll(data.queries, len(data.queries) // 2, axis=0))
        searches = [stack.enter_context(indexes.open_search(context.db, index, d)) for d in (data, staggered)]
        sweep_ef(searches[:1], ground_truth.load_or_compute(data, context.metric), passes=1, targets=TARGET_RECALLS[:1])
        curve = searches[0].entry.curve
        point = find_bracket(curve, get_reachable_recall(TARGET_RECALLS[0], curve))[-1]
        for search in searches:
            search.search(point.ef)
        self._sessions = [search.session for search in searches]
        self.metrics = {"ef": point.ef, "recall": point.recall, "one_client": 0.0, "two_clients": 0.0}

    def run_pass(self) -> None:
        for name, sessions in (("one_client", self._sessions[:1]), ("two_clients", self._sessions)):
            self.metrics[name] = max(self.metrics[name], client.measure_concurrent_rate(sessions, PASS_SECONDS))


def run_workload(context: WorkloadContext) -> Case:
    built_indexes = context.get_write_indexes()
    context.db.execute("CHECKPOINT")
    with ExitStack() as stack:
        pairs = [_ClientPair(stack, context, index) for index in built_indexes]
        for _ in range(context.config.passes):
            for pair in pairs:
                pair.run_pass()
    return context.make_case(
        "clients", (context.make_trial(i, "clients", p.metrics) for i, p in zip(built_indexes, pairs, strict=True))
    )
