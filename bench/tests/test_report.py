from dataclasses import astuple

import pytest
from rendering import render_runs

from vbench.measure.curves import CurvePoint, interpolate_at
from vbench.measure.results import Case, IndexResult

CURVE = [CurvePoint(10, 0.90, [0.002, 0.001], 100), CurvePoint(40, 1.0, [0.004], 900)]


def test_midpoint_is_geometric_mean_of_fastest_passes() -> None:
    assert astuple(interpolate_at(CURVE, 0.95)) == pytest.approx((0.95, 20, 500, 300))


def test_nothing_is_extrapolated_below_the_lowest_ef() -> None:
    assert astuple(interpolate_at(CURVE, 0.5)) == pytest.approx((0.90, 10, 1000, 100))


def test_ratios_have_footnotes_when_recall_differs_from_target() -> None:
    vsearch = IndexResult("vsearch", "real[]", 100, 2, 1100, curve=[CurvePoint(10, 0.975, [0.0001], 30)])
    pgvector = IndexResult("pgvector", "vector", 100, 8, 1000, reused=True, curve=CURVE)
    text = render_runs([Case("a|b", "l2", 100, 3, 5, [vsearch, pgvector])])
    # At 0.975 the baseline runs 1000 / 4^0.75 = 353.55 queries per second.
    row = r"a\|b 100 x 3, l2 | vsearch real[] | 20.00x [1] | 28.28x at 0.9750 [2] | 0.100 [1] | 4.00x (reused) | 1.10x"
    assert row in text
    assert "already has recall 0.9750" in text and "never reaches 0.99" in text
