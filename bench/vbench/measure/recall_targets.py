"""Measures whether an index meets each target recall at each k, and its cost relative to the best fixed ef."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from vbench import Ids, Matrix
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure.curves import CurvePoint
from vbench.measure.min_ef import RecallCurve
from vbench.systems import indexes
from vbench.systems.database import Database
from vbench.systems.feedback import WARMUP_QUERIES
from vbench.systems.indexes import Index, IndexSearch

K_VALUES = (1, 10, 100)
RECALL_TARGETS = (0.9, 0.95, 0.99)
# A target that needs a larger ef counts as unreachable with a fixed ef.
MAX_EF = 10_000
# If a larger fraction of the queries must be run again, a full pass costs little more.
MAX_RERUN_FRACTION = 0.75

Metrics = dict[str, float]


@dataclass(frozen=True)
class TargetEvaluator:
    """Runs queries with LIMIT `k` on one index."""

    k: int
    curve: RecallCurve
    search: IndexSearch
    truth: GroundTruth

    def measure_with_target(self, target: float) -> CurvePoint:
        """Measure the index with ef chosen automatically for `target`. The returned point has ef 0."""
        self.search.search_with_target(target, range(min(WARMUP_QUERIES, len(self.truth.neighbors))))
        return self.search.search_with_target(target).to_point(0, self.truth)

    def measure_best_ef(self, target: float) -> Metrics:
        """Return the metrics of the minimum ef that reaches `target`, or none if no ef does."""
        if (point := self.curve.find_min_ef(target)) is None:
            return {}
        assert point.buffers is not None
        return {"best_recall": point.recall, "best_buffers": point.buffers, "best_ef": point.ef}

    def measure_configuration(self, target: float) -> Metrics:
        point = self.measure_with_target(target)
        assert point.buffers is not None
        metrics = {"k": self.k, "target": target, "recall": point.recall, "buffers": point.buffers}
        return metrics | self.measure_best_ef(target)


class _IncrementalSearch:
    """Caches the results at each ef. A query that found all its neighbors cannot improve at a larger ef."""

    def __init__(self, db: Database, index: Index, search: IndexSearch, truth: GroundTruth, k: int) -> None:
        self._db, self._index, self._search, self._truth, self._k = db, index, search, truth, k
        self._results: dict[int, Ids] = {}

    def measure(self, ef: int) -> CurvePoint:
        result = self._search.search(ef)
        self._results[ef] = result.ids
        return result.to_point(ef, self._truth)

    def _run_queries(self, ef: int, queries: Matrix) -> Ids:
        with indexes.connect_search(self._db, self._index, queries, force_index=True, k=self._k) as search:
            return search.search(ef).ids

    def estimate_upper_bound(self, ef: int) -> CurvePoint | None:
        """Return an upper bound on recall at `ef`, running only the queries with a miss at the next smaller ef."""
        smaller_ef = max((known_ef for known_ef in self._results if known_ef < ef), default=None)
        if smaller_ef is None:
            return None
        ids = self._results[smaller_ef].copy()
        has_misses = (np.sort(ids) != np.sort(self._truth.neighbors[:, : self._k])).any(axis=1)
        if not 0 < has_misses.mean() <= MAX_RERUN_FRACTION:
            return None
        ids[has_misses] = self._run_queries(ef, self._truth.data.queries[has_misses])
        self._results[ef] = ids
        return CurvePoint(ef, self._truth.compute_recall(ids), [])


@contextmanager
def open_evaluator(db: Database, index: Index, truth: GroundTruth, k: int) -> Iterator[TargetEvaluator]:
    with indexes.open_search(db, index, truth.data, force_index=True, k=k) as search:
        incremental = _IncrementalSearch(db, index, search, truth, k)
        # The effective ef is never below the LIMIT.
        yield TargetEvaluator(
            k, RecallCurve(incremental.measure, k, MAX_EF, incremental.estimate_upper_bound), search, truth
        )
