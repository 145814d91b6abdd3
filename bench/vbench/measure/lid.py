"""Local intrinsic dimensionality (LID), estimated by NumPy and by vsearch_lid."""

import math
from dataclasses import replace

import numpy as np

from vbench.datasets import ground_truth
from vbench.datasets.dataset import SEED, Dataset
from vbench.datasets.ground_truth import Doubles
from vbench.progress import log_duration
from vbench.systems.database import Database
from vbench.systems.indexes import Index

NEIGHBOR_COUNT = 100
SAMPLE_SIZE = 2000
# The default of vsearch_lid's argument `sample`.
DEFAULT_SAMPLE_SIZE = 500
BOOTSTRAP_RESAMPLES = 1000
VARIANT = "LID"


def estimate_from_distances(distances: Doubles) -> Doubles:
    """Return -1 / mean ln(r_i / r_k) for each row of ascending `distances`, ignoring zeros; NaN if all are."""
    is_positive = distances > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithms = np.where(is_positive, np.log(distances[:, -1:] / distances), 0)
        return np.asarray(is_positive.sum(axis=1) / logarithms.sum(axis=1))


def estimate_for_sample(data: Dataset, metric: str) -> Doubles:
    """Return the LID of a sample of rows. Cosine uses L2 between unit vectors, and inner product uses L2."""
    if metric == "cosine":
        data = replace(
            data, rows=ground_truth.normalize(data.rows[data.rows.any(axis=1)].astype(np.float64)).astype(np.float32)
        )
    truth = ground_truth.load_or_compute(
        replace(data, queries=data.rows[data.shuffle_ids()[:SAMPLE_SIZE]]), "l2", k=NEIGHBOR_COUNT + 1
    )
    # Skip the nearest neighbor, which is the row itself or a duplicate.
    return estimate_from_distances(np.sqrt(truth.scores[:, 1:]))


def estimate_median_error(lids: Doubles, sample_size: int) -> float:
    """Return the bootstrap standard error of the median of `sample_size` values from `lids`."""
    return float(
        np.nanmedian(np.random.default_rng(SEED).choice(lids, (BOOTSTRAP_RESAMPLES, sample_size)), axis=1).std()
    )


def make_statement(index: Index, arguments: str = "") -> str:
    """Return SQL that calls vsearch_lid on the table of `index`, with `arguments` appended."""
    return f"SELECT * FROM vsearch_lid('{index.table}', 'embedding', metric => '{index.metric}'{arguments})"


def compare_with_numpy(db: Database, index: Index, data: Dataset) -> dict[str, float]:
    with log_duration("vsearch_lid"):
        (record,) = db.fetch_records(make_statement(index))
        (larger,) = db.fetch_records(make_statement(index, f", sample => {SAMPLE_SIZE}"))
    lids = estimate_for_sample(data, index.metric)
    # The two estimates sample different rows, so their errors are independent.
    error = math.hypot(estimate_median_error(lids, DEFAULT_SAMPLE_SIZE), estimate_median_error(lids, SAMPLE_SIZE))
    return record | {"reference": float(np.nanmedian(lids)), "error": error, "larger_lid": larger["lid"]}
