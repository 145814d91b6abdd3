"""The data, wire formats and exact neighbors of the l1, bit and sparsevec workloads."""

import math
import struct
from collections import Counter
from collections.abc import Callable

import numpy as np
import pytest

from vbench import K, Matrix
from vbench.datasets import term_weights, type_truth
from vbench.datasets.dataset import Dataset
from vbench.systems import column_types
from vbench.workloads import functions


def pack_terms(dense: Matrix) -> Matrix:
    return np.hstack([np.broadcast_to(np.arange(dense.shape[1]), dense.shape), dense]).astype(np.float32)


@pytest.mark.parametrize(
    ("column_type", "metric", "reference"),
    [
        ("vector", "l1", lambda x, q: np.abs(x - q).sum()),
        ("bit", "hamming", lambda x, q: ((x > 0) != (q > 0)).sum()),
        ("bit", "jaccard", lambda x, q: 1 - ((x > 0) & (q > 0)).sum() / ((x > 0) | (q > 0)).sum()),
        ("sparsevec", "l1", lambda x, q: np.abs(x - q).sum()),
        ("sparsevec", "l2", lambda x, q: np.linalg.norm(x - q)),
        ("sparsevec", "ip", lambda x, q: -x @ q),
        ("sparsevec", "cosine", lambda x, q: 1 - x @ q / np.linalg.norm(x) / np.linalg.norm(q)),
    ],
)
def test_distances_match_their_definitions(column_type: str, metric: str, reference: Callable[..., float]) -> None:
    rng = np.random.default_rng(0)
    dense = (rng.standard_normal((301, 37)) * (rng.random((301, 37)) < 0.5)).astype(np.float32)
    vectors = pack_terms(dense) if column_type == "sparsevec" else dense
    distances = type_truth.make_distance_function(vectors[1:], column_type, metric)(vectors[0])
    expected = [reference(row, dense[0].astype(np.float64)) for row in dense[1:].astype(np.float64)]
    assert distances == pytest.approx(expected, abs=1e-12)


def test_recall_counts_ties_as_hits_and_repeated_rows_as_misses() -> None:
    rows = np.array([*range(K - 1), K, -K, 2 * K], np.float32)[:, None]
    data = Dataset("ties", rows, np.zeros((1, 1), np.float32), rows[:0])
    truth = type_truth.TiedNeighbors(type_truth.find_neighbors(data, "vector", "l1"))
    for last_id, hit_count in ((K - 1, K), (K, K), (K + 1, K - 1), (0, K - 1), (-1, K - 1)):
        assert truth.compute_recall(np.array([[*range(K - 1), last_id]])) == hit_count / K


def test_weights_are_tf_idf_in_order_of_index() -> None:
    vectors = term_weights.weigh_terms([Counter({9: 2, 4: 1, 1: 1}), Counter(), Counter({9: 1})], 2)
    indexes, weights = term_weights.split_terms(vectors)
    assert indexes.tolist() == [[4, 9], [9, 0]]
    assert weights == pytest.approx(np.array([[math.log(3), (1 + math.log(2)) * math.log(2)], [math.log(2), 0]]))


def test_wire_formats() -> None:
    signs = np.array([[1, -1, 0, 2, -3, 1, 1, 1, 1]], np.float32)
    assert column_types.format_literal("bit", signs[0]) == "'100101111'"
    assert column_types.encode_binary("bit", signs).tobytes() == b"\0\0\0\x09\x97\x80"
    terms = np.array([[4, 9, 0, 0.5, 2, 0]], np.float32)
    assert column_types.format_literal("sparsevec", terms[0]) == "'{5:0.5,10:2.0}/16777216'"
    copy_data = b"".join(column_types.generate_copy_data("sparsevec", np.arange(1), terms))
    assert struct.pack(">6i2f", 28, 2**24, 2, 0, 4, 9, 0.5, 2) in copy_data


def test_functions_workload_times_only_dense_operators() -> None:
    assert functions.get_operator_metrics("cosine") == ["l2", "cosine", "ip", "l1"]
    assert functions.get_operator_metrics("linf") == ["linf"]
