"""Finds the minimum ef that reaches a target recall, in few passes over the queries."""

import math
from collections.abc import Callable

from vbench.measure.curves import CurvePoint

# By default, the result is at most this factor above the true minimum.
PRECISION = 1.04
# The miss rate is roughly proportional to ef ** -DEFAULT_SLOPE. The value affects only the number of probes.
DEFAULT_SLOPE = 1.5
# Replaces a miss rate of zero, which has no logarithm.
MIN_MISS_RATE = 1e-4
# After this many probes for one target the step grows, so that a flat curve does not take hundreds of probes.
MAX_FIXED_STEP_PROBES = 3
MAX_STEP_RATIO = 4


def _compute_log_miss_rate(recall: float) -> float:
    return math.log(max(1 - recall, MIN_MISS_RATE))


def _estimate_ef(anchor: CurvePoint, other: CurvePoint | None, target: float) -> float:
    """Return the ef that reaches `target` if the miss rate is a power of ef through `anchor` and `other`."""
    slope = DEFAULT_SLOPE
    if other:
        slope = (_compute_log_miss_rate(anchor.recall) - _compute_log_miss_rate(other.recall)) / math.log(
            other.ef / anchor.ef
        )
    return anchor.ef * math.exp((_compute_log_miss_rate(anchor.recall) - _compute_log_miss_rate(target)) / slope)


class RecallCurve:
    """Recall as a function of ef from `min_ef` to `max_ef`. Each point is measured once and reused for every target.

    `estimate_upper_bound` is a cheaper `measure` that may overstate recall; it returns None if it would save nothing.
    It can prove that an ef is too small, but every point that the curve returns comes from `measure`.
    """

    def __init__(
        self,
        measure: Callable[[int], CurvePoint],
        min_ef: int,
        max_ef: int,
        estimate_upper_bound: Callable[[int], CurvePoint | None] = lambda _: None,
        precision: float = PRECISION,
    ) -> None:
        self._measure, self._estimate_upper_bound = measure, estimate_upper_bound
        self._min_ef, self._max_ef, self._precision = min_ef, max_ef, precision
        self._points: dict[int, CurvePoint] = {}
        self._measured: set[int] = set()

    @property
    def measured_points(self) -> list[CurvePoint]:
        return [self._points[ef] for ef in sorted(self._measured)]

    def measure_at(self, ef: int) -> CurvePoint:
        ef = max(ef, self._min_ef)
        if ef not in self._measured:
            self._points[ef] = self._measure(ef)
            self._measured.add(ef)
        return self._points[ef]

    def _find_bracket(self, target: float) -> tuple[CurvePoint | None, CurvePoint | None]:
        """Return the last point below `target` and the first that reaches it. Later points may be below it."""
        low = None
        for _, point in sorted(self._points.items()):
            if point.recall >= target:
                return low, point
            low = point
        return low, None

    def _choose_next_ef(self, target: float, step_ratio: float) -> int | None:
        """Return the next ef to probe, or None if the search is finished.

        The estimate is kept `step_ratio` away from both ends of the bracket, so that an accurate one closes it.
        """
        low, high = self._find_bracket(target)
        anchor = low or high
        if anchor is None:
            return self._min_ef
        if low and high and high.ef <= max(low.ef + 1, low.ef * self._precision):
            return None
        if (high and high.ef == self._min_ef) or (low and low.ef >= self._max_ef):
            return None
        lower_limit = min(max(low.ef + 1, math.floor(low.ef * step_ratio)), self._max_ef) if low else self._min_ef
        upper_limit = max(min(high.ef - 1, math.ceil(high.ef / step_ratio)), self._min_ef) if high else self._max_ef
        if low and high and lower_limit > upper_limit:
            return round(math.sqrt(low.ef * high.ef))
        return min(max(round(_estimate_ef(anchor, high if low else None, target)), lower_limit), upper_limit)

    def _narrow_bracket(self, target: float) -> CurvePoint | None:
        step_ratio, probe_count = self._precision, 0
        while ef := self._choose_next_ef(target, step_ratio):
            self._points[ef] = self._estimate_upper_bound(ef) or self.measure_at(ef)
            probe_count += 1
            if probe_count > MAX_FIXED_STEP_PROBES:
                step_ratio = min(step_ratio**2, MAX_STEP_RATIO)
        return self._find_bracket(target)[1]

    def find_min_ef(self, target: float) -> CurvePoint | None:
        """Return a point within `precision` of the minimum ef that reaches `target`, or None if no ef does."""
        while (point := self._narrow_bracket(target)) and point.ef not in self._measured:
            self.measure_at(point.ef)
        return point
