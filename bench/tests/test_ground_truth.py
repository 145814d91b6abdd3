import math
from collections.abc import Callable

import numpy as np
import pytest

from vbench.datasets import ground_truth
from vbench.datasets.dataset import Dataset

DISTANCES: dict[str, Callable[[list[float], list[float]], float]] = {
    "l2": math.dist,
    "ip": lambda a, b: -math.fsum(x * y for x, y in zip(a, b, strict=True)),
    "cosine": lambda a, b: math.dist([x / math.hypot(*a) for x in a], [y / math.hypot(*b) for y in b]),
}


@pytest.mark.parametrize(("metric", "offset"), [("l2", 0), ("l2", 1e5), ("cosine", 0), ("ip", 0)])
def test_nearest_agrees_with_a_plain_sort(monkeypatch: pytest.MonkeyPatch, metric: str, offset: float) -> None:
    monkeypatch.setattr(ground_truth, "BLOCK_ROWS", 64)
    vectors = (np.random.default_rng(1).normal(size=(205, 6)) + offset).astype(np.float32)
    rows, queries = vectors[:197], vectors[197:]
    for query, ids in zip(queries.tolist(), ground_truth.find_nearest(rows, queries, metric), strict=True):
        distances = [DISTANCES[metric](row, query) for row in rows.tolist()]
        assert sorted(distances[i] for i in ids) == sorted(distances)[:10]


@pytest.mark.parametrize(
    ("ids", "recall"),
    [([0, 1, 2], 1), ([3, 0, 1], 1), ([0, 1, 4], 2 / 3), ([0, 0, 0], 1 / 3), ([1, -1, -1], 1 / 3)],
)
def test_ties_are_hits_but_repeated_and_missing_rows_are_not(ids: list[int], recall: float) -> None:
    # The last row, which -1 would index, is tied with the third nearest.
    rows = np.array([[1], [2], [3], [-3], [4], [3]], np.float32)
    data = Dataset("line", rows, np.zeros((1, 1), np.float32), rows[:0])
    truth = ground_truth.GroundTruth.from_neighbors(
        data, "l2", ground_truth.find_nearest(data.rows, data.queries, "l2", 3)
    )
    assert truth.compute_recall(np.array([ids])) == pytest.approx(recall)


def test_zero_rows_come_last_under_cosine() -> None:
    rows = np.array([[0, 0], [-1, 0], [5, 1]], np.float32)
    assert sorted(ground_truth.find_nearest(rows, np.array([[1, 0]], np.float32), "cosine", 2)[0]) == [1, 2]


def test_ground_truth_applies_to_every_smaller_k() -> None:
    rows = np.array([[4], [1], [3], [-1], [2]], np.float32)
    data = Dataset("line", rows, np.zeros((1, 1), np.float32), rows[:0])
    truth = ground_truth.GroundTruth.from_neighbors(
        data, "l2", ground_truth.find_nearest(data.rows, data.queries, "l2", 5)
    )
    assert [truth.compute_recall(np.array([ids])) for ids in ([1], [3], [4], [3, 4], [4, 3, 1])] == [1, 1, 0, 0.5, 1]
