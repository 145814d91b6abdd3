"""Query distributions that differ from the rows, and rows with near-copies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from vbench import Matrix
from vbench.datasets import dataset, documentation, text_embeddings
from vbench.datasets.corpora import DOCS_QUERIES
from vbench.datasets.dataset import Dataset
from vbench.workspace import load_or_compute_array

SEED = 0
ROWS_PER_MEAN = 5
# The norm of the noise, relative to that of the row.
QUERY_NOISE = 0.7
COPY_NOISE = 0.1
# One query in this many of `mix` is off-topic.
MIX_PERIOD = 10
TEXT_SET = "docs"


def add_noise(rows: Matrix, relative_norm: float) -> Matrix:
    """Return `rows` plus Gaussian noise of about `relative_norm` times each row's norm, rescaled to that norm."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    noise = np.random.default_rng(SEED).standard_normal(rows.shape, np.float32)
    noisy = rows + noise * (relative_norm * norms / rows.shape[1] ** 0.5)
    noisy_norms = np.maximum(np.linalg.norm(noisy, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return np.asarray(noisy * (norms / noisy_norms), np.float32)


def make_near_copies(data: Dataset, copy_count: int, max_rows: int) -> Dataset:
    """Return up to `max_rows` rows in a random order: `copy_count` near-copies of each of the first rows of `data`."""
    originals = data.rows[: min(max_rows, len(data.rows)) // copy_count]
    rows = add_noise(originals.repeat(copy_count, axis=0), COPY_NOISE)
    return replace(data, rows=np.random.default_rng(SEED).permutation(rows))


def _sample_rows(data: Dataset, *shape: int) -> Matrix:
    return data.rows[np.random.default_rng(SEED).integers(len(data.rows), size=shape)]


def _make_means(data: Dataset) -> Matrix:
    return np.asarray(_sample_rows(data, len(data.queries), ROWS_PER_MEAN).mean(axis=1))


def _make_noisy_rows(data: Dataset) -> Matrix:
    return add_noise(_sample_rows(data, len(data.queries)), QUERY_NOISE)


def _load_text_queries(name: str, read: Callable[[], list[str]], data: Dataset) -> Matrix:
    def embed_texts() -> Matrix:
        dataset.install_packages(TEXT_SET)
        return text_embeddings.embed_tokens(text_embeddings.tokenize_distinct(read(), DOCS_QUERIES))

    return load_or_compute_array(f"data/{TEXT_SET}-{name}", embed_texts)[: len(data.queries)]


_load_questions = partial(_load_text_queries, "questions", lambda: documentation.read_texts().questions)
_load_keywords = partial(_load_text_queries, "keywords", lambda: documentation.read_texts().keywords)
_load_off_topic = partial(_load_text_queries, "off-topic", documentation.read_off_topic_sentences)


def _make_mix(data: Dataset) -> Matrix:
    queries = data.queries.copy()
    queries[::MIX_PERIOD] = _load_off_topic(data)[::MIX_PERIOD]
    return queries


# In execution order, which alternates between easy and hard queries. Each makes at most len(data.queries) queries.
DISTRIBUTIONS: dict[str, Callable[[Dataset], Matrix]] = {
    "unseen": lambda data: data.queries,
    "off-topic": _load_off_topic,
    "questions": _load_questions,
    "means": _make_means,
    "mix": _make_mix,
    "noisy": _make_noisy_rows,
    "keywords": _load_keywords,
}
TEXT_DISTRIBUTIONS = ("off-topic", "questions", "mix", "keywords")


def list_distributions(data: Dataset) -> list[str]:
    """Return the names of the distributions of `data`. Only TEXT_SET has TEXT_DISTRIBUTIONS."""
    return [name for name in DISTRIBUTIONS if data.name == TEXT_SET or name not in TEXT_DISTRIBUTIONS]
