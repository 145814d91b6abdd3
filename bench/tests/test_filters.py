from dataclasses import replace

import numpy as np
import pytest
from rendering import render_runs

from vbench import Ids, options
from vbench.datasets import filter_labels, ground_truth
from vbench.datasets.dataset import Dataset
from vbench.datasets.file_formats import FileContents
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure import baseline_plans
from vbench.measure.curves import CurvePoint
from vbench.measure.query_set import QuerySet
from vbench.measure.results import Case, Trial
from vbench.systems import column_types
from vbench.workloads import filters, registry


def _make_unfiltered_truth(metric: str = "l2") -> GroundTruth:
    vectors = np.random.default_rng(1).standard_normal((2030, 3)).astype(np.float32)
    return ground_truth.load_or_compute(
        filter_labels.add_labels(Dataset("set", vectors[30:], vectors[:30], vectors[:0]), metric), metric
    )


def _compute_distances(query_set: QuerySet) -> np.ndarray:
    return np.asarray(np.linalg.norm(query_set.truth.data.rows - query_set.queries[:, None].astype(float), axis=2))


def _search_by_brute_force(query_set: QuerySet, labels: Ids) -> Ids:
    assert query_set.values is not None
    results = np.full((len(query_set.queries), 10), -1)
    for result, distances, group in zip(results, _compute_distances(query_set), query_set.values, strict=True):
        passing = [row for row in distances.argsort() if labels[row] == group][:10]
        result[: len(passing)] = passing
    return results


@pytest.mark.parametrize("kind", filter_labels.KINDS)
@pytest.mark.parametrize(("selectivity", "matching"), [("50%", 1000), ("1%", 20), ("0.1%", 2), ("0.01%", 1)])
def test_filter_has_its_selectivity_and_brute_force_has_no_violation(
    selectivity: str, matching: int, kind: str
) -> None:
    unfiltered = _make_unfiltered_truth()
    query_set = filter_labels.make_query_set(unfiltered, selectivity, kind)
    evaluation = query_set.evaluate_results(
        _search_by_brute_force(query_set, unfiltered.data.labels[filter_labels.get_column_name(selectivity, kind)])
    )
    assert query_set.matching_counts is not None and set(query_set.matching_counts) == {matching}
    assert (evaluation.rows, evaluation.recall, evaluation.find_violations(1)) == (min(matching, 10), 1, [])


def test_filter_kind_determines_mean_rank() -> None:
    def compute_mean_rank(kind: str) -> float:
        query_set = filter_labels.make_query_set(unfiltered := _make_unfiltered_truth(), "1%", kind)
        assert query_set.values is not None
        passing = unfiltered.data.labels[filter_labels.get_column_name("1%", kind)] == query_set.values[:, None]
        return float(_compute_distances(query_set).argsort().argsort()[passing].mean()) / 2000

    assert (
        compute_mean_rank("correlated") < 0.03
        and 0.45 < compute_mean_rank("random") < 0.55
        and compute_mean_rank("anti") > 0.95
    )


def test_each_violation_is_detected() -> None:
    unfiltered = _make_unfiltered_truth()
    query_set, labels = filter_labels.make_query_set(unfiltered, "10%", "random"), unfiltered.data.labels["random_10"]
    correct = _search_by_brute_force(query_set, labels)[:4]
    truncated, swapped, wrong_group = correct.copy(), correct.copy(), correct.copy()
    truncated[0, 6:] = -1
    swapped[1, :2] = correct[1, 1::-1]
    wrong_group[2, 9] = next(
        row for row in _compute_distances(query_set)[2].argsort()[::-1] if labels[row] != labels[correct[2, 0]]
    )
    assert [query_set.evaluate_results(ids).find_violations(0.95) for ids in (truncated, swapped, wrong_group)] == [
        ["row count", "recall"],
        ["order"],
        ["filter"],
    ]
    # Recalls of 0.6, 1, 1 and 1 have a standard deviation of 0.2.
    assert (
        query_set.evaluate_results(truncated).recall,
        query_set.evaluate_results(truncated).recall_error,
    ) == pytest.approx((0.9, 0.1))


def test_no_row_meets_the_thresholds() -> None:
    radius, similarity, _ = filters.make_shape_queries(_make_unfiltered_truth("cosine")).values()
    data = radius.truth.data
    best = (ground_truth.normalize(data.queries.astype(float)) @ ground_truth.normalize(data.rows.astype(float)).T).max(
        axis=1
    )
    assert radius.values == pytest.approx(0.9 * (1 - best) - 1e-5) and (similarity.values > best).all()
    assert radius.evaluate_results(np.full((3, 10), -1)).find_violations(1) == []
    assert radius.evaluate_results(radius.truth.neighbors).find_violations(1) == ["row count", "filter"]


def test_tuning_finds_min_ef_or_stops_early() -> None:
    probed = []

    def probe(ef: int) -> CurvePoint:
        probed.append(ef)
        return CurvePoint(ef, 1 - 2 / ef, [ef])

    assert baseline_plans.tune_ef(probe, 0.9899, baseline_seconds=2) == (10, False) and probed == [10]
    ef, reached = baseline_plans.tune_ef(probe, 0.9899, baseline_seconds=300)
    assert reached and 199 <= ef <= 207
    assert baseline_plans.tune_ef(probe, 0.9999, baseline_seconds=5000) == (1000, False)


def test_tuning_probes_ef_equal_to_limit() -> None:
    assert baseline_plans.tune_ef(
        lambda ef: CurvePoint(ef, 0.99, [1 + 10 / ef]), 0.95, baseline_seconds=1.5, k=100
    ) == (100, True)


def test_labels_follow_the_vector_in_copy() -> None:
    _, row, _ = column_types.generate_copy_data("vector", np.array([7]), np.ones((1, 1), np.float32), [np.array([5])])
    assert row.hex(" ", -2) == "0003 0000 0008 0000 0000 0000 0007 0000 0008 0001 0000 3f80 0000 0000 0004 0000 0005"


def test_linf_subset_takes_filters_under_its_own_metric() -> None:
    args = options.parse_arguments(["--workloads", "filters", "--methods", "etar_scan,linf_subset"])
    groups = registry.group_workloads(args, "minilm", FileContents(np.zeros((1, 1), np.float32)))
    assert list(groups) == [("cosine", 1000, ("etar_scan",)), ("linf", 1000, ("linf_subset",))]


def test_summary_uses_faster_baseline_and_worst_configuration() -> None:
    def make_trial(configuration: str, **seconds: float) -> Trial:
        metrics = dict.fromkeys(("rows", "expected_rows", "recall", "recall_error", "queries"), 1.0)
        for name, value in seconds.items():
            metrics |= {f"{name}_seconds": value, f"{name}_queries": 1}
        return Trial("hnsw_ps", configuration, metrics, notes={"violations": ""})

    fast, slow = (
        make_trial("a", vsearch=1, exact=50, iterative=18, forced=2),
        make_trial("b", vsearch=4, exact=2, forced=1),
    )
    case = Case("set", "l2", 9, 3, 5, workload="filters", trials=[fast, replace(slow, notes={"violations": "order"})])
    text = render_runs([case])
    assert "| hnsw_ps | 2 | 3.00x | 0.50x at b | 4.00x at b | b |" in text
