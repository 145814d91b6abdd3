"""The synthetic sets of ETAR's paper (Rasyidi and Alhussein), a large Gaussian set, and synthetic embeddings.

Each generator returns its rows followed by its queries. Reproducing the paper's results depends on the seed and on the
order of the calls to the random number generator.
"""

import numpy as np

from vbench import Matrix

SEED = 123
ROW_COUNT = 50_000
LARGE_ROW_COUNT = 1_000_000
QUERY_COUNT = 1000
DIMENSIONS = 256
LATENT_DIMENSIONS = 32
LATENT_TOPICS = 1000
LATENT_SPREAD = 1.5
LATENT_HIDDEN = 256
LATENT_NOISE = 0.1
LATENT_BLOCK_ROWS = 2**14
SHAPE = (ROW_COUNT + QUERY_COUNT, DIMENSIONS)


def generate_dense() -> Matrix:
    return np.random.default_rng(SEED).standard_normal(SHAPE).astype(np.float32)


def generate_sparse() -> Matrix:
    rng = np.random.default_rng(SEED)
    values = rng.standard_normal(SHAPE)
    return np.where(rng.random(SHAPE) < 0.1, values, 0).astype(np.float32)


def generate_heavy_tail() -> Matrix:
    rng = np.random.default_rng(SEED)
    values = rng.standard_t(3, SHAPE)
    return np.where(rng.random(SHAPE) < 0.35, 0, values).astype(np.float32)


def sample_norm_factors(rng: np.random.Generator, count: int) -> Matrix:
    """Return a lognormal scale factor for each of `count` rows."""
    return rng.lognormal(0, 1.25, (count, 1)).astype(np.float32)


def generate_norm_heavy() -> Matrix:
    rng = np.random.default_rng(SEED)
    values = rng.standard_normal(SHAPE).astype(np.float32)
    values[:ROW_COUNT] *= sample_norm_factors(rng, ROW_COUNT)
    return values


def generate_gauss() -> Matrix:
    return np.random.default_rng(SEED).standard_normal((LARGE_ROW_COUNT + QUERY_COUNT, DIMENSIONS), np.float32)


def generate_latent(row_count: int, dimensions: int) -> Matrix:
    """Return unit vectors near a low-dimensional manifold.

    Points from overlapping Gaussian topics of unequal sizes pass through a random network, and noise is added.
    """
    rng = np.random.default_rng(SEED)

    def sample_normal(*shape: int) -> Matrix:
        return rng.standard_normal(shape, np.float32)

    topics, weights = sample_normal(LATENT_TOPICS, LATENT_DIMENSIONS), rng.lognormal(size=LATENT_TOPICS)
    hidden_weights = sample_normal(LATENT_DIMENSIONS, LATENT_HIDDEN) / LATENT_DIMENSIONS**0.5
    output_weights = sample_normal(LATENT_HIDDEN, dimensions)
    vectors = np.empty((row_count + QUERY_COUNT, dimensions), np.float32)
    for start in range(0, len(vectors), LATENT_BLOCK_ROWS):
        block = vectors[start : start + LATENT_BLOCK_ROWS]
        points = rng.choice(topics, len(block), p=weights / weights.sum())
        points += LATENT_SPREAD * sample_normal(*points.shape)
        block[:] = np.tanh(points @ hidden_weights) @ output_weights
        block += LATENT_NOISE * block.std() * sample_normal(*block.shape)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return vectors
