import math
from collections.abc import Callable

import numpy as np
import pytest
from rendering import render_runs

from vbench.datasets.dataset import Dataset
from vbench.measure import lid, min_ef, tolerances
from vbench.measure.curves import CurvePoint
from vbench.measure.recall_targets import RECALL_TARGETS
from vbench.measure.results import Case, Trial
from vbench.workloads import growth, paper

MAX_EF = 10_000
RECALL_FUNCTIONS: dict[str, Callable[[int], float]] = {
    "power": lambda ef: 1 - min(1, 20 / ef**1.2),
    "exponential": lambda ef: 1 - math.exp(-ef / 150),
    "easy": lambda ef: 1 - 0.3 / ef,
    "step": lambda ef: 0.899 if ef < 777 else 1,
    "stalled": lambda ef: min(0.9899, 1 - 1 / ef),
}


def _make_curve(shape: str, lowest_ef: int, probed: list[int]) -> min_ef.RecallCurve:
    def measure(ef: int) -> CurvePoint:
        probed.append(ef)
        return CurvePoint(ef, RECALL_FUNCTIONS[shape](ef), [])

    return min_ef.RecallCurve(measure, lowest_ef, MAX_EF)


@pytest.mark.parametrize("start", [1, 40, 5000])
@pytest.mark.parametrize("lowest_ef", [1, 10, 100])
@pytest.mark.parametrize("shape", RECALL_FUNCTIONS)
def test_min_ef_is_found_from_any_start(shape: str, lowest_ef: int, start: int) -> None:
    probed: list[int] = []
    curve = _make_curve(shape, lowest_ef, probed)
    curve.measure_at(start)
    for target in RECALL_TARGETS:
        expected_ef = next((ef for ef in range(lowest_ef, MAX_EF + 1) if RECALL_FUNCTIONS[shape](ef) >= target), None)
        actual = curve.find_min_ef(target)
        assert (
            actual is None
            if expected_ef is None
            else actual and expected_ef <= actual.ef <= expected_ef * min_ef.PRECISION
        )
    assert len(set(probed)) == len(probed) <= 25
    assert lowest_ef <= min(probed) and max(probed) <= MAX_EF


@pytest.mark.parametrize("excess", [0, 0.0004])
@pytest.mark.parametrize("shape", RECALL_FUNCTIONS)
def test_upper_bound_saves_passes_and_is_never_returned(shape: str, excess: float) -> None:
    measured = []

    def measure(ef: int) -> CurvePoint:
        measured.append(ef)
        return CurvePoint(ef, RECALL_FUNCTIONS[shape](ef), [])

    curve = min_ef.RecallCurve(
        measure, 1, MAX_EF, lambda ef: CurvePoint(ef, min(RECALL_FUNCTIONS[shape](ef) + excess, 1), [])
    )
    for target in RECALL_TARGETS:
        expected_ef = next((ef for ef in range(1, MAX_EF + 1) if RECALL_FUNCTIONS[shape](ef) >= target), None)
        actual = curve.find_min_ef(target)
        assert (
            actual is None
            if expected_ef is None
            else actual and expected_ef <= actual.ef <= expected_ef * min_ef.PRECISION
        )
        assert actual is None or actual.recall == RECALL_FUNCTIONS[shape](actual.ef)
    assert excess or len(measured) <= len(RECALL_TARGETS)


def test_a_power_law_takes_few_passes() -> None:
    probed: list[int] = []
    curve = _make_curve("power", 10, probed)
    curve.measure_at(70)
    assert all(curve.find_min_ef(target) for target in RECALL_TARGETS)
    assert len(probed) <= 13


@pytest.mark.parametrize(("rows", "sizes"), [(500, [500]), (4000, [1000, 4000]), (5000, [1000, 4000, 5000])])
def test_table_sizes_end_at_the_full_size(rows: int, sizes: list[int]) -> None:
    assert growth.get_table_sizes(rows) == sizes


def test_lid_ignores_zero_distances() -> None:
    actual = lid.estimate_from_distances(np.array([[1, math.e, math.e**2], [0, 1, math.e], [0, 0, 0], [2, 2, 2]]))
    assert actual == pytest.approx([1, 2, math.nan, math.inf], nan_ok=True)


@pytest.mark.parametrize(("metric", "dimensions"), [("l2", 3), ("cosine", 2)])
def test_lid_of_a_ball_and_of_its_directions(monkeypatch: pytest.MonkeyPatch, metric: str, dimensions: int) -> None:
    monkeypatch.setattr(lid, "SAMPLE_SIZE", 100)
    rows = np.random.default_rng(1).normal(size=(5000, 3)).astype(np.float32)
    lids = lid.estimate_for_sample(Dataset("ball", rows, rows[:0], rows[:0]), metric)
    assert np.median(lids) == pytest.approx(dimensions, rel=0.08)


def test_standard_error_of_normal_median() -> None:
    lids = np.random.default_rng(1).normal(size=100_000)
    assert lid.estimate_median_error(lids, 400) == pytest.approx(math.sqrt(math.pi / 2 / 400), rel=0.1)


def _make_metrics(target: float, recall: float, buffers: float, best_ef: int) -> dict[str, float]:
    return {"k": 10, "target": target, "recall": recall, "buffers": buffers, "best_ef": best_ef, "best_buffers": 100}


@pytest.mark.parametrize(
    ("metrics", "violations"),
    [
        (_make_metrics(0.95, 0.94, 140, 11), []),
        (_make_metrics(0.99, 0.985, 900, 10), []),
        (_make_metrics(0.99, 0.984, 100, 11), ["recall"]),
        (_make_metrics(0.9, 0.889, 141, 11), ["recall", "cost"]),
        ({"k": 10, "target": 0.9, "recall": 0.9, "buffers": 900}, []),
    ],
)
def test_cost_is_checked_only_if_best_ef_exceeds_k(metrics: dict[str, float], violations: list[str]) -> None:
    assert tolerances.find_tuning_violations(metrics) == violations


@pytest.mark.parametrize(
    ("ef", "recall", "violations"), [(125, 0.99, []), (75, 0.94, []), (74, 0.93, ["ef", "recall"])]
)
def test_forecast_ef_tolerance_is_25_percent(ef: int, recall: float, violations: list[str]) -> None:
    assert (
        tolerances.find_forecast_violations({"target": 0.95, "recall": recall, "ef_search": ef, "best_ef": 100})
        == violations
    )


def test_summary_counts_configurations_and_lists_violations() -> None:
    configurations = [
        _make_metrics(0.9, 0.92, 200, 20),
        _make_metrics(0.95, 0.945, 50, 20),
        _make_metrics(0.99, 1, 900, 10),
    ]
    case = Case(
        "a", "l2", 100, 3, 5, workload="growth", trials=[Trial("hnsw_ps", "off", metrics) for metrics in configurations]
    )
    text = render_runs([case])
    assert "hnsw_ps | off | - | +0.0050 | 2.00x | 1.00x (2) | 1 of 3" in text
    assert text.endswith("| 10 | 0.9 | 0.9200 | 200.0 | 20 | 100.0 | 2.00x | cost |")


def test_published_exponent_increases_with_recall() -> None:
    exponents = [paper.compute_exponent(paper.PUBLISHED["hnsw_ps"], recall) for recall in (0.9, 0.99)]
    assert exponents == pytest.approx([0.5812, 0.6318], abs=1e-4)
