"""Filter columns, and filters that are random, correlated with the query or anti-correlated with it.

A column partitions the rows into groups of equal size, like a tenant or a category, and a filter selects one group.
"""

from dataclasses import replace

import numpy as np

from vbench import BenchError, Ids, K, Matrix
from vbench.datasets import ground_truth
from vbench.datasets.dataset import SEED, Dataset, compute_digest
from vbench.datasets.ground_truth import Doubles, GroundTruth
from vbench.measure.query_set import QuerySet
from vbench.workspace import load_or_compute_array

# The number of groups for each selectivity. Each count divides the next, so that regions nest.
GROUP_COUNTS = {"50%": 2, "10%": 10, "1%": 100, "0.1%": 1000, "0.01%": 10_000}
RANDOM, CORRELATED, ANTI = KINDS = ("random", "correlated", "anti")
RANDOM_SEED = SEED + 1
AXIS_SAMPLE_ROWS = 2000
POWER_ITERATIONS = 8


def map_to_euclidean(vectors: Matrix, metric: str) -> Matrix:
    """Return vectors whose Euclidean distances approximate the order of `metric`."""
    if metric != "cosine":
        return vectors
    return np.nan_to_num(ground_truth.normalize(vectors.astype(np.float64))).astype(np.float32)


def _find_principal_axis(points: Matrix, rng: np.random.Generator) -> Doubles:
    """Approximate the first principal axis of `points` by power iteration."""
    centered = points - points.mean(axis=0, dtype=np.float64)
    axis: Doubles = rng.standard_normal(points.shape[1:])
    for _ in range(POWER_ITERATIONS):
        axis = centered.T @ (centered @ axis)
        axis /= np.linalg.norm(axis) or 1
    return axis


def compute_spatial_order(points: Matrix) -> Ids:
    """Return the row ids in the leaf order of a principal-axis tree.

    For every count in GROUP_COUNTS, each group of consecutive ids is one subtree.
    """
    rng, order, leaf_count = np.random.default_rng(SEED), np.arange(len(points)), max(GROUP_COUNTS.values())

    def sort_leaves(first: int, end: int) -> None:
        """Sort the rows of the leaves in [first, end)."""
        ids = order[-(-first * len(order) // leaf_count) : -(-end * len(order) // leaf_count)]
        if end - first > 1 and len(ids) > 1:
            axis = _find_principal_axis(points[rng.permutation(ids)[:AXIS_SAMPLE_ROWS]], rng)
            ids[:] = ids[np.argsort(points[ids] @ axis.astype(np.float32), kind="stable")]
            step = max(
                size for group_count in GROUP_COUNTS.values() if (size := leaf_count // group_count) < end - first
            )
            middle = first + (end - first) // step // 2 * step
            sort_leaves(first, middle)
            sort_leaves(middle, end)

    sort_leaves(0, leaf_count)
    return order


def get_column_name(selectivity: str, kind: str) -> str:
    return f"{'random' if kind == RANDOM else 'region'}_{GROUP_COUNTS[selectivity]}"


def _assign_groups(order: Ids, selectivity: str) -> Ids:
    """Return each row's group, where a group is a run of consecutive ids in `order`."""
    return np.argsort(order) * GROUP_COUNTS[selectivity] // len(order)


def add_random_label(data: Dataset, selectivity: str) -> Dataset:
    """Return `data` with only the random filter column of `selectivity`."""
    groups = _assign_groups(data.shuffle_ids(RANDOM_SEED), selectivity)
    return replace(data, labels={get_column_name(selectivity, RANDOM): groups})


def add_labels(data: Dataset, metric: str) -> Dataset:
    """Return `data` with a random and a spatial filter column for each selectivity."""
    spatial = load_or_compute_array(
        f"truth/{data.key}-{metric}-regions", lambda: compute_spatial_order(map_to_euclidean(data.rows, metric))
    )
    labels = {
        get_column_name(selectivity, kind): _assign_groups(order, selectivity)
        for kind, order in ((RANDOM, data.shuffle_ids(RANDOM_SEED)), (CORRELATED, spatial))
        for selectivity in GROUP_COUNTS
    }
    return replace(data, labels=labels)


def _find_farthest_groups(data: Dataset, metric: str, labels: Ids) -> Ids:
    """Return, for each query, the group whose center is farthest from it."""
    order = np.argsort(labels)
    names, starts = np.unique(labels[order], return_index=True)
    centers = np.stack([map_to_euclidean(data.rows[ids], metric).mean(axis=0) for ids in np.split(order, starts[1:])])
    centers64 = centers.astype(np.float64)
    scores = -data.queries @ centers64.T
    if metric in ("l2", "linf"):
        scores += (centers64**2).sum(axis=1) / 2
    return np.asarray(names[scores.argmax(axis=1)])


def _choose_groups(unfiltered: GroundTruth, labels: Ids, kind: str) -> tuple[Dataset, Ids]:
    """Return the queries that can take a filter of this `kind`, and the group that each query selects."""
    data, neighbor_groups = unfiltered.data, labels[unfiltered.neighbors]
    if kind == RANDOM:
        return data, np.random.default_rng(SEED).choice(labels, len(data.queries))
    if kind == CORRELATED:
        return data, neighbor_groups[:, 0]
    farthest_groups = _find_farthest_groups(data, unfiltered.metric, labels)
    is_disjoint = (neighbor_groups != farthest_groups[:, None]).all(axis=1)
    if not is_disjoint.any():
        raise BenchError(f"{data.name}: every query has a neighbor in its farthest region; exclude anti with --cells")
    return data.with_queries(data.queries[is_disjoint]), farthest_groups[is_disjoint]


def _find_filtered_neighbors(data: Dataset, metric: str, labels: Ids, query_groups: Ids) -> Ids:
    """Return each query's K nearest rows in its group. If the group is smaller, its rows are repeated."""
    neighbors = np.empty((len(query_groups), K), np.int64)
    for group in np.unique(query_groups):
        ids, query_mask = np.flatnonzero(labels == group), query_groups == group
        k = min(K, len(ids))
        nearest = ground_truth.find_nearest(data.rows[ids], data.queries[query_mask], metric, k)
        neighbors[query_mask] = ids[nearest][:, np.arange(K) % k]
    return neighbors


def make_group_query_set(data: Dataset, metric: str, labels: Ids, query_groups: Ids) -> QuerySet:
    """Return a query set without a WHERE clause, in which each query matches the rows of one of `query_groups`."""
    filter_digest = compute_digest(np.hstack([labels, query_groups]))
    key = f"truth/{data.key}-{compute_digest(data.queries)}-{metric}-{filter_digest}"
    neighbors = load_or_compute_array(key, lambda: _find_filtered_neighbors(data, metric, labels, query_groups))
    return QuerySet(
        GroundTruth.from_neighbors(data, metric, neighbors),
        values=query_groups,
        matching_counts=np.bincount(labels)[query_groups],
        passes_filter=lambda ids: np.asarray(labels[ids] == query_groups[: len(ids), None]),
    )


def make_query_set(unfiltered: GroundTruth, selectivity: str, kind: str) -> QuerySet:
    """Return the filtered queries and their ground truth. `unfiltered.data` must have the filter column."""
    name = get_column_name(selectivity, kind)
    labels = unfiltered.data.labels[name]
    data, query_groups = _choose_groups(unfiltered, labels, kind)
    return replace(make_group_query_set(data, unfiltered.metric, labels, query_groups), where=f"{name} = $2::int")
