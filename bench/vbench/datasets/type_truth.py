"""Exact nearest neighbors for L1, bit strings and sparse vectors, computed by NumPy in float64."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vbench import Ids, K, Matrix
from vbench.datasets import term_weights
from vbench.datasets.dataset import Dataset, compute_digest
from vbench.datasets.ground_truth import TIE_TOLERANCE, Doubles
from vbench.workspace import load_or_compute_array

# Rows whose differences from a query fit in the CPU's cache.
L1_BLOCK_ROWS = 256
# The most neighbors that are kept for a query, including those that tie with the k-th. Further ties count as misses.
MAX_TIED_NEIGHBORS = 1000

# Returns the distance from a query to every row.
DistanceFunction = Callable[[Matrix], Doubles]


def _make_l1_function(rows: Matrix) -> DistanceFunction:
    blocks = np.array_split(rows, 1 + len(rows) // L1_BLOCK_ROWS)
    return lambda query: np.concatenate([np.abs(block - query.astype(np.float64)).sum(axis=1) for block in blocks])


def _make_bit_function(rows: Matrix, metric: str) -> DistanceFunction:
    packed_rows = np.packbits(rows > 0, axis=1)

    def compute_distances(query: Matrix) -> Doubles:
        packed_query = np.packbits(query > 0)
        in_both = np.bitwise_count(packed_rows & packed_query).sum(axis=1)
        in_either = np.bitwise_count(packed_rows | packed_query).sum(axis=1)
        distances = in_either - in_both if metric == "hamming" else 1 - in_both / np.maximum(in_either, 1)
        return np.asarray(distances, np.float64)

    return compute_distances


def _make_sparse_function(rows: Matrix, metric: str) -> DistanceFunction:
    """Use an inverted index: every distance follows from the norms and the terms that both vectors have."""
    all_indexes, all_weights = term_weights.split_terms(rows)
    row_ids, positions = np.nonzero(all_weights)
    order = np.argsort(all_indexes[row_ids, positions], kind="stable")
    row_ids, positions = row_ids[order], positions[order]
    indexes, weights = all_indexes[row_ids, positions], all_weights[row_ids, positions].astype(np.float64)
    exponent = 1 if metric == "l1" else 2
    row_sums = np.bincount(row_ids, np.abs(weights) ** exponent, len(rows))

    def compute_distances(query: Matrix) -> Doubles:
        query_indexes, query_weights = term_weights.split_terms(query)
        starts, ends = (np.searchsorted(indexes, query_indexes, side) for side in ("left", "right"))
        shared = np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
        x, q = weights[shared], query_weights.astype(np.float64).repeat(ends - starts)
        query_sum = (np.abs(query_weights.astype(np.float64)) ** exponent).sum()
        terms = np.abs(x) + np.abs(q) - np.abs(x - q) if metric == "l1" else x * q
        sums = np.bincount(row_ids[shared], terms, len(rows))
        if metric == "cosine":
            return np.asarray(1 - sums / np.sqrt(row_sums * query_sum))
        if metric == "l2":
            return np.asarray(np.sqrt(np.maximum(row_sums + query_sum - 2 * sums, 0)))
        return np.asarray(-sums if metric == "ip" else row_sums + query_sum - sums)

    return compute_distances


def make_distance_function(rows: Matrix, column_type: str, metric: str) -> DistanceFunction:
    if column_type == "sparsevec":
        return _make_sparse_function(rows, metric)
    return _make_bit_function(rows, metric) if column_type == "bit" else _make_l1_function(rows)


@dataclass(frozen=True)
class TiedNeighbors:
    """For each query, the rows that are no farther than its K-th nearest, padded with -1."""

    neighbors: Ids

    def compute_recall(self, ids: Ids) -> float:
        """`ids` has the results of the first len(ids) queries. A missing (-1) or repeated row is a miss."""
        pairs = zip(ids, self.neighbors, strict=False)
        return sum(len(np.intersect1d(result[result >= 0], neighbors)) for result, neighbors in pairs) / ids.size


def find_neighbors(data: Dataset, column_type: str, metric: str) -> Ids:
    compute_distances = make_distance_function(data.rows, column_type, metric)
    neighbors = np.full((len(data.queries), MAX_TIED_NEIGHBORS), -1)
    for query, result in zip(data.queries, neighbors, strict=True):
        distances = compute_distances(query)
        kth_distance = np.partition(distances, K - 1)[K - 1]
        ids = np.flatnonzero(distances <= kth_distance + TIE_TOLERANCE * abs(kth_distance))
        ids = ids[np.argsort(distances[ids])][:MAX_TIED_NEIGHBORS]
        result[: len(ids)] = ids
    return neighbors


def load_or_compute(data: Dataset, column_type: str, metric: str) -> TiedNeighbors:
    name = f"truth/{data.key}-{compute_digest(data.queries)}-{column_type}-{metric}-ties"
    return TiedNeighbors(load_or_compute_array(name, lambda: find_neighbors(data, column_type, metric)))
