"""Tenants of unequal sizes, and queries that are near to a tenant or far from it."""

from dataclasses import replace

import numpy as np

from vbench import Ids, Matrix
from vbench.datasets import dataset, documentation, filter_labels, text_embeddings
from vbench.datasets.corpora import DOCS_ROWS
from vbench.datasets.dataset import SEED, Dataset
from vbench.datasets.query_distributions import TEXT_SET
from vbench.workspace import load_or_compute_array

HALF, PACKAGE, PAGE = COLUMNS = ("half", "package", "page")
# No package has half of the rows, but these two together do.
HALF_PACKAGES = ("linux-doc-6.1", "python3.11-doc")
NEAR, FAR = DISTANCES = ("near", "far")
# The near queries are one in this many, and so are the far ones.
QUERY_DIVISOR = 6
PAGE_FRACTIONS = {"0.01%": 0.0001, "0.03%": 0.0003, "0.1%": 0.001, "0.3%": 0.003, "1%": 0.01}


def _find_row_locations() -> Ids:
    dataset.install_packages(TEXT_SET)
    locations = documentation.locate_paragraphs(documentation.read_pages())
    paragraphs = text_embeddings.find_distinct_texts(documentation.read_texts().paragraphs, DOCS_ROWS).values()
    return np.array([locations[paragraph] for paragraph in paragraphs])


def add_source_labels(data: Dataset) -> Dataset:
    """Return `data`, which is from TEXT_SET, with each paragraph's tenant in each of COLUMNS."""
    locations = load_or_compute_array(f"data/{TEXT_SET}-locations", _find_row_locations)[: len(data.rows)]
    packages, pages = locations.T
    halves = np.isin(packages, [list_tenant_names(PACKAGE).index(name) for name in HALF_PACKAGES]).astype(np.int64)
    return replace(data, labels={HALF: halves, PACKAGE: packages, PAGE: pages})


def list_tenant_names(column: str) -> list[str]:
    if column == HALF:
        return ["others", "linux+python"]
    return list(documentation.HTML_DIRECTORIES if column == PACKAGE else PAGE_FRACTIONS)


def find_tenant(data: Dataset, column: str, name: str) -> int:
    """Return the label of the tenant `name`. For PAGE, it is the page whose share of the rows is closest to `name`."""
    if column != PAGE:
        return list_tenant_names(column).index(name)
    labels, row_counts = np.unique(data.labels[column], return_counts=True)
    return int(labels[np.abs(row_counts - PAGE_FRACTIONS[name] * len(data.rows)).argmin()])


def select_queries(data: Dataset, metric: str, rows: Matrix, distance: str) -> Dataset:
    """Return `data` with only the queries that are nearest to the mean of `rows`, or farthest from it."""
    center = filter_labels.map_to_euclidean(rows, metric).mean(axis=0)
    order = np.linalg.norm(filter_labels.map_to_euclidean(data.queries, metric) - center, axis=1).argsort()
    count = max(len(order) // QUERY_DIVISOR, 1)
    return data.with_queries(data.queries[np.sort(order[:count] if distance == NEAR else order[-count:])])


def sample_zipf_labels(tenant_count: int, row_count: int) -> Ids:
    """Return a random tenant for each row. Tenant t has a probability that is proportional to 1 / (t + 1)."""
    weights = 1 / np.arange(1, tenant_count + 1)
    return np.random.default_rng(SEED).choice(tenant_count, row_count, p=weights / weights.sum())
