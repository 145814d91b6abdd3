"""The rows and queries that every client uses, and their distances by NumPy's brute force."""

import numpy as np

ROW_COUNT = 6000
DIMENSIONS = 512  # TOASTed like real embeddings, so that the planner sees a much smaller table
QUERY_COUNT = 100

_rng = np.random.default_rng(0)
_centers = _rng.normal(size=(10, 24))
_projection = _rng.normal(size=(24, DIMENSIONS)) / np.sqrt(24 * DIMENSIONS)


def _sample_vectors(topics):
    return ((_centers[topics] + _rng.normal(size=(len(topics), 24))) @ _projection).astype(np.float32)


# A row's id is its index. Its tenant is independent of its vector, and its topic is its cluster.
tenants = _rng.integers(10, size=ROW_COUNT)
topics = _rng.integers(10, size=ROW_COUNT)
vectors = _sample_vectors(topics)
queries = _sample_vectors(_rng.integers(10, size=QUERY_COUNT))

all_rows = np.ones(ROW_COUNT, bool)


def generate_rows():
    """Yield (id, tenant, topic, vector) for each row."""
    return zip(range(ROW_COUNT), tenants.tolist(), topics.tolist(), vectors, strict=True)


def _compute_distances():
    x, q = vectors.astype(np.float64), queries.astype(np.float64)
    x_norms, q_norms = np.linalg.norm(x, axis=1), np.linalg.norm(q, axis=1)[:, None]
    products = q @ x.T
    return {
        "l2": np.sqrt(q_norms**2 + x_norms**2 - 2 * products),
        "cosine": 1 - products / (q_norms * x_norms),
        "ip": -products,
        "linf": np.array([np.abs(vectors - query).max(axis=1) for query in queries]),
    }


# For each metric, a matrix of queries by rows.
distances = _compute_distances()
