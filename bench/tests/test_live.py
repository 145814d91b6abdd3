import numpy as np
import pytest
from rendering import render_runs

from vbench.datasets import documentation, ground_truth, query_distributions
from vbench.datasets.dataset import Dataset
from vbench.measure import tolerances
from vbench.measure.results import Case, Trial
from vbench.workloads import live, pages

SEQUENCE = {
    "first_recall": 0.85,
    "recall": 0.94,
    "recall_error": 0.002,
    "overall_recall": 0.93,
    "stat_recall": 0.945,
    "buffers": 125,
}
LIMITS = {"target": 0.95, "best_ef": 20, "best_buffers": 100}


def _make_dataset(name: str = "set") -> Dataset:
    vectors = np.random.default_rng(1).standard_normal((160, 256), np.float32)
    return Dataset(name, vectors[:120], vectors[120:], vectors[:0])


def test_paragraphs_exclude_questions_duplicates_and_fragments() -> None:
    sentence = "A table has rows & columns, and each column has a name and a type."
    page = f"""
        <h2>1.2. Table Basics<a>¶</a></h2> <h3>How do I create a table?</h3> <h3>Tables</h3>
        <p>{sentence.replace("&", "&amp;").replace("rows", "<b>rows</b>")}</p> <P class="x">{sentence}
        <pre>not part of the paragraph</pre> <p>Too short.</p> <p>{sentence} Can it have none? It can.</p>
    """
    texts = documentation.extract_texts([page])
    assert texts.paragraphs == [sentence]
    assert sorted(texts.questions) == ["Can it have none?", "How do I create a table?"]
    assert texts.keywords == ["Table Basics"]


def test_only_docs_has_text_distributions() -> None:
    assert query_distributions.list_distributions(_make_dataset()) == ["unseen", "means", "noisy"]
    assert len(query_distributions.list_distributions(_make_dataset("docs"))) == 7


def test_noise_preserves_norms_and_has_the_expected_angle() -> None:
    rows = _make_dataset().rows
    noisy = query_distributions.add_noise(rows, 0.75)
    assert np.linalg.norm(noisy, axis=1) == pytest.approx(np.linalg.norm(rows, axis=1), rel=1e-5)
    assert (rows * noisy).sum() / np.square(rows).sum() == pytest.approx(0.8, abs=0.01)
    assert not query_distributions.add_noise(np.zeros((1, 4), np.float32), 0.75).any()


def test_each_original_has_the_requested_number_of_distinct_copies() -> None:
    data = _make_dataset()
    rows = query_distributions.make_near_copies(data, 12, 100).rows
    assert np.bincount((rows @ data.rows.T).argmax(axis=1)).tolist() == [12] * 8
    assert len(np.unique(rows, axis=0)) == 96


def test_query_order_cycles_through_different_permutations() -> None:
    first, second, partial = np.split(live.make_query_order(20, 45), [20, 40])
    assert sorted(first) == sorted(second) == list(range(20))
    assert first.tolist() != second.tolist()
    assert len(set(partial)) == 5


def test_every_distribution_has_a_different_predecessor() -> None:
    names = ["unseen", "means", "noisy"]
    assert [live.get_predecessor(name, names) for name in names] == ["means", "unseen", "means"]


def test_reordered_truth_matches_its_queries() -> None:
    data = _make_dataset()
    truth = ground_truth.load_or_compute(data, "l2", k=1).take_queries(np.array([7, 3, 7]))
    distances = np.linalg.norm(truth.data.queries[:, None] - data.rows, axis=2)
    assert truth.neighbors[:, 0].tolist() == distances.argmin(axis=1).tolist()
    assert truth.distances[:, 0] == pytest.approx(distances.min(axis=1), rel=1e-5)


def test_warmup_queries_are_excluded_from_recall() -> None:
    recalls = np.repeat([0.2, 0.5, 1.0, 0.8], [100, 900, 50, 50])
    expected = {"first_recall": 0.2, "recall": 0.9, "recall_error": 0.01, "overall_recall": 560 / 1100}
    assert live.summarize_recalls(recalls) == pytest.approx(expected)


def test_missing_rows_are_not_repeats() -> None:
    ids = np.array([[1, 2, 3, 4], [5, 0, 5, 5], [0, -1, -1, 0]])
    assert pages.count_repeated_rows(ids).tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, []),
        ({"first_recall": 0.84}, ["first queries"]),
        ({"recall": 0.939}, ["recall"]),
        ({"stat_recall": 0.914}, ["statistics"]),
        ({"buffers": 126}, ["cost"]),
    ],
)
def test_live_limits_are_inclusive(changed: dict[str, float], expected: list[str]) -> None:
    assert tolerances.find_live_violations(SEQUENCE | LIMITS | changed) == expected


def test_live_tables_show_only_the_measured_phases() -> None:
    def render(metrics: dict[str, float]) -> str:
        trial = Trial("hnsw_ps", "means/k10/0.95", metrics | LIMITS, comment="unseen")
        return render_runs([Case("set", "l2", 9, 3, 5, workload="live", trials=[trial])])

    shifted = render({f"shift_{name}": value for name, value in (SEQUENCE | {"first_recall": 0.5}).items()})
    assert "| unseen | 0.500 | 0.9400 ± 0.0020 | 0.9300 | 0.9450 |" in shifted
    assert "| 125.0 | 20 | 1.25x | - |" in shifted
    assert "after a reset" not in shifted
    sampled = render(SEQUENCE | {"sampling_share": 0.06, "on_p99": 0.002, "frozen_p99": 0.001})
    assert "| 6.0% | 2.000 | 1.000 | time |" in sampled
    assert "queries change" not in sampled


def test_copies_and_pages_report_violations() -> None:
    estimate = {"estimated_recall": 0.99, "estimated_recall_low": 0.98, "estimated_recall_high": 1}
    copies_trial = Trial("hnsw_ps", "3-copies", SEQUENCE | LIMITS | estimate)
    pages_trial = Trial("hnsw_ps", "10%/on", {"target": 0.95, "recall": 0.93, "repeated_rows": 1})
    text = render_runs(
        [
            Case("set", "l2", 9, 3, 5, workload="copies", trials=[copies_trial]),
            Case("set", "l2", 9, 3, 5, workload="pages", trials=[pages_trial]),
        ]
    )
    assert "| 0.9900 | 0.9800 to 1.0000 | interval |" in text
    assert "| recall, repeated rows |" in text
