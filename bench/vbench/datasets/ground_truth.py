"""Exact nearest neighbors and recall, computed by NumPy in float64 independently of every system under test."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vbench import BenchError, Ids, K, Matrix
from vbench.datasets.dataset import Dataset, compute_digest
from vbench.workspace import load_or_compute_array

Doubles = NDArray[np.float64]

BLOCK_ROWS = 8192
BLOCK_PAIRS = 512
LINF_BLOCK_VALUES = 2**15
# Relative tolerance for float64 rounding between equal distances; far below float32's resolution.
TIE_TOLERANCE = 1e-12
# Relative tolerance for result order, which is defined by operators that sum in float32.
ORDER_TOLERANCE = 1e-5


def normalize(vectors: Doubles) -> Doubles:
    with np.errstate(invalid="ignore"):
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _compute_linf_distances(rows: Matrix, query: Matrix) -> Doubles:
    """Return the L-infinity distances from `query` to `rows`. Vectors may be long, so callers pass few rows."""
    differences = np.subtract(rows, query, dtype=np.float64)
    return np.asarray(np.abs(differences, out=differences).max(axis=-1))


def _compute_scores(data: Dataset, metric: str, queries: Ids, ids: Ids) -> Doubles:
    """Return a score that increases with distance for each pair (queries[i], ids[i]).

    Under cosine, the score of a zero vector is NaN.
    """
    if metric == "linf":
        return np.array(
            [
                _compute_linf_distances(data.rows[row], data.queries[query])
                for query, row in zip(queries, ids, strict=True)
            ]
        )
    scores = np.empty(len(ids))
    for start in range(0, len(ids), BLOCK_PAIRS):
        block = slice(start, start + BLOCK_PAIRS)
        row_vectors, query = data.rows[ids[block]].astype(np.float64), data.queries[queries[block]].astype(np.float64)
        if metric == "cosine":
            row_vectors, query = normalize(row_vectors), normalize(query)
        scores[block] = ((row_vectors - query) ** 2 if metric == "l2" else -row_vectors * query).sum(axis=1)
    return scores


def find_nearest(rows: Matrix, queries: Matrix, metric: str, k: int = K) -> Ids:
    """Return the ids of each query's `k` nearest rows, unordered."""
    if metric == "linf":
        blocks = np.array_split(rows, min(len(rows), 1 + rows.size // LINF_BLOCK_VALUES))
        distances = np.vstack(
            [np.transpose([_compute_linf_distances(block, query) for query in queries]) for block in blocks]
        )
        return np.argpartition(distances.T, k - 1, axis=1)[:, :k]
    # Subtract the mean, or the expanded square would lose precision when all vectors share a large offset.
    center = queries.mean(axis=0, dtype=np.float64) if metric == "l2" else np.zeros(rows.shape[1])
    query = queries - center
    best, best_ids = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.int64)
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS] - center
        scores = -query @ (normalize(block) if metric == "cosine" else block).T
        if metric == "l2":
            scores += (block**2).sum(axis=1) / 2
        scores = np.hstack([best, scores])
        ids = np.hstack([best_ids, np.broadcast_to(start + np.arange(len(block)), (len(queries), len(block)))])
        kept = np.argpartition(scores, k - 1, axis=1)[:, :k]
        best, best_ids = np.take_along_axis(scores, kept, 1), np.take_along_axis(ids, kept, 1)
    return best_ids


@dataclass(frozen=True)
class GroundTruth:
    """Each query's neighbors and their scores, nearest first. Under L2 a score is the squared distance."""

    data: Dataset
    metric: str
    neighbors: Ids
    scores: Doubles

    @classmethod
    def from_neighbors(cls, data: Dataset, metric: str, neighbors: Ids) -> "GroundTruth":
        count, k = neighbors.shape
        scores = _compute_scores(data, metric, np.arange(count).repeat(k), neighbors.ravel()).reshape(count, k)
        if (undefined := np.isnan(scores).any(axis=1)).any():
            raise BenchError(
                f"{data.name}: cosine distance is undefined for a zero vector, and query {undefined.argmax()} "
                "or one of its nearest rows is zero; remove such vectors or choose other --metrics"
            )
        order = scores.argsort(axis=1)
        return cls(data, metric, np.take_along_axis(neighbors, order, 1), np.take_along_axis(scores, order, 1))

    def take_queries(self, selection: Ids | slice) -> "GroundTruth":
        data = replace(self.data, queries=self.data.queries[selection])
        return replace(self, data=data, neighbors=self.neighbors[selection], scores=self.scores[selection])

    @property
    def distances(self) -> Doubles:
        """The scores converted to the values that the SQL operator returns."""
        return np.sqrt(self.scores) if self.metric == "l2" else self.scores + (self.metric == "cosine")

    def count_hits(self, ids: Ids) -> Ids:
        """Count the true neighbors in `ids`, the results of the first len(ids) queries, at k = ids.shape[1].

        A row tied with the k-th neighbor is a hit. A missing (-1) or repeated row is a miss.
        """
        k = ids.shape[1]
        ids = np.sort(ids, axis=1)
        is_distinct = (ids >= 0) & (np.diff(ids, axis=1, prepend=-1) != 0)
        is_neighbor = (ids[:, :, None] == self.neighbors[: len(ids), None, :k]).any(axis=2)
        # Score only the rows that are not known neighbors: at k = 100, scoring all would take longer than the search.
        queries, ranks = np.nonzero(is_distinct & ~is_neighbor)
        kth_score = self.scores[queries, k - 1]
        scores = _compute_scores(self.data, self.metric, queries, ids[queries, ranks])
        tied = scores <= kth_score + TIE_TOLERANCE * np.abs(kth_score)
        return np.asarray((is_distinct & is_neighbor).sum(axis=1) + np.bincount(queries[tied], minlength=len(ids)))

    def compute_recall(self, ids: Ids) -> float:
        return int(self.count_hits(ids).sum()) / ids.size

    def count_misordered_results(self, ids: Ids) -> int:
        """Count the results in `ids` in which a row is nearer than the row before it."""
        queries, ranks = np.nonzero(ids >= 0)
        scores = np.full(ids.shape, np.nan)
        scores[queries, ranks] = _compute_scores(self.data, self.metric, queries, ids[queries, ranks])
        # A dot product's rounding error is proportional to the vectors' norms, even if the sum is small.
        squared_norms = np.square(self.data.queries[: len(ids)], dtype=np.float64).sum(axis=1, keepdims=True)
        scale = np.abs(scores[:, 1:]) + (squared_norms if self.metric == "ip" else self.metric == "cosine")
        return int((np.diff(scores, axis=1) < -ORDER_TOLERANCE * scale).any(axis=1).sum())

    def count_wrong_results(self, ids: Ids) -> int:
        """Count the results in `ids` that are not the nearest rows in order. Ties may be in any order."""
        k = ids.shape[1]
        scores = _compute_scores(self.data, self.metric, np.arange(len(ids)).repeat(k), ids.ravel()).reshape(ids.shape)
        distinct = np.diff(np.sort(ids, axis=1), axis=1, prepend=-1) > 0
        return int((~(distinct & (scores == self.scores[:, :k])).all(axis=1)).sum())

    def compute_approximation_ratios(self, ids: Ids) -> Doubles:
        """Return, for each query, the score of its row in `ids` divided by the minimum score."""
        if (ids < 0).any():
            raise BenchError(f"{self.data.name}: query {ids.argmin()} returned no row")
        return _compute_scores(self.data, self.metric, np.arange(len(ids)), ids) / self.scores[:, 0]


def load_or_compute(data: Dataset, metric: str, live_ids: Ids | None = None, k: int = K) -> GroundTruth:
    """Return the ground truth for every LIMIT up to `k`. `live_ids` lists the rows in the table, if not all are."""

    def compute_neighbors() -> Ids:
        if live_ids is None:
            return find_nearest(data.rows, data.queries, metric, k)
        return live_ids[find_nearest(data.rows[live_ids], data.queries, metric, k)]

    if (count := len(data.rows if live_ids is None else live_ids)) < k:
        raise BenchError(f"{data.name}: the table would have {count} rows, but at least {k} are required")
    rows_key = data.key if live_ids is None else f"{data.key}-{compute_digest(live_ids)}"
    name = f"truth/{rows_key}-{compute_digest(data.queries)}-{metric}-{k}"
    return GroundTruth.from_neighbors(data, metric, load_or_compute_array(name, compute_neighbors))
