from dataclasses import replace

import numpy as np
import pytest
from rendering import render_runs

from vbench.datasets import documentation, filter_labels, tenant_labels
from vbench.datasets.dataset import Dataset
from vbench.measure.query_set import QuerySet
from vbench.measure.results import Case, Trial
from vbench.systems import indexes
from vbench.workloads import joins, tenants


def _make_dataset() -> Dataset:
    vectors = np.random.default_rng(1).standard_normal((10_060, 3)).astype(np.float32)
    return Dataset("set", vectors[60:], vectors[:60], vectors[:0])


def _search_by_brute_force(query_set: QuerySet, is_passing: np.ndarray) -> np.ndarray:
    ids = np.flatnonzero(is_passing)
    distances = np.linalg.norm(query_set.truth.data.rows[ids] - query_set.queries[:, None].astype(float), axis=2)
    nearest = ids[distances.argsort(axis=1)[:, :10]]
    return np.pad(nearest, ((0, 0), (0, 10 - nearest.shape[1])), constant_values=-1)


def test_paragraph_belongs_to_first_page_that_has_it() -> None:
    shared, own = ("word " * 12 + name for name in ("shared", "own"))
    pages = [(0, "<p>short</p>"), (0, f"<p>{shared}</p>"), (4, f"<p>{own}</p><p>{shared}</p>")]
    assert documentation.locate_paragraphs(pages) == {shared: (0, 1), own: (4, 2)}


def test_zipf_tenant_sizes_are_inversely_proportional_to_rank() -> None:
    row_counts = np.bincount(tenant_labels.sample_zipf_labels(4, 100_000))
    assert row_counts == pytest.approx([48_000, 24_000, 16_000, 12_000], rel=0.03)


def test_tenant_queries_are_near_or_far_and_brute_force_has_no_violation() -> None:
    data = _make_dataset()
    pages = np.digitize(data.rows[:, 0].argsort().argsort(), [9, 110])
    data = replace(data, labels={"page": pages, "package": np.zeros_like(pages)})
    near, far = (tenants.make_query_set(data, "l2", f"page/1%/{distance}") for distance in ("near", "far"))
    assert near and far and near.where == "page = $2::int" and len(near.queries) == 10
    assert near.queries[:, 0].mean() < 0 < far.queries[:, 0].mean()
    evaluation = far.evaluate_results(_search_by_brute_force(far, pages == 1))
    assert (evaluation.recall, evaluation.find_violations(1)) == (1, [])
    assert tenant_labels.find_tenant(data, "page", "0.1%") == 0
    assert tenants.make_query_set(data, "l2", "package/git-doc/far") is None


@pytest.mark.parametrize(
    ("name", "matching"),
    [("document/random/0%/join", 0), ("document/far/0.01%/exists", 1), ("key/near/10%/policy", 1000)],
)
def test_join_has_its_selectivity_and_brute_force_has_no_violation(name: str, matching: int) -> None:
    data, configuration = filter_labels.add_labels(_make_dataset(), "l2"), joins.CONFIGURATIONS[name]
    is_granted = data.labels[configuration.column] < joins.count_granted_groups(
        configuration.unit, configuration.selectivity
    )
    query_set = joins.make_query_set(data, "l2", configuration)
    evaluation = query_set.evaluate_results(_search_by_brute_force(query_set, is_granted))
    assert is_granted.sum() == matching
    assert (evaluation.rows, evaluation.recall, evaluation.find_violations(1)) == (min(matching, 10), 1, [])


def test_key_column_follows_the_vector() -> None:
    assert indexes.make_create_statement("i", "t", "l2", "hnsw_ps", "vector", "m=4", "tenant") == (
        "CREATE INDEX i ON t USING hnsw_ps (embedding vector_l2_ops, tenant) WITH (m=4)"
    )


def test_tables_show_ratios_to_the_baselines() -> None:
    evaluation = dict.fromkeys(("rows", "expected_rows", "recall", "recall_error", "queries", "vsearch_queries"), 1.0)
    times = {"vsearch_seconds": 3.0, "unfiltered_seconds": 2, "unfiltered_queries": 1}
    query = Trial("hnsw_ps", "a", evaluation | times | {"tenant_rows": 7}, notes={"violations": ""})
    join = replace(query, variant="b", metrics=query.metrics | {"forced_seconds": 2.5, "forced_queries": 1})
    sizes = {"keyed_size": 3.0 * 2**20, "unkeyed_size": 2**21, "keyed_seconds": 1, "unkeyed_seconds": 4}
    rates = {"keyed_copy_rate": 6.0, "unkeyed_copy_rate": 2, "keyed_insert_rate": 1, "unkeyed_insert_rate": 2}
    trials = {"tenants": query, "joins": join, "zipf": Trial("hnsw_ps", "c", sizes | rates)}
    text = render_runs([Case("set", "l2", 9, 3, 5, workload=name, trials=[trial]) for name, trial in trials.items()])
    assert "| a | 7 | 1.50x |" in text and "| b | 1.20x |" in text
    assert "| c | 3.0 / 2.0 = 1.50x | 1.0 / 4.0 = 0.25x | 6 / 2 = 3.00x | 1 / 2 = 0.50x |" in text
