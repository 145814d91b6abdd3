"""Curves of speed against recall, and interpolation at a given recall."""

from collections.abc import Sequence
from dataclasses import dataclass

TARGET_RECALLS = (0.95, 0.99)


@dataclass
class CurvePoint:
    """The measurements at one ef. `seconds` has the mean time per query of each pass."""

    ef: int
    recall: float
    seconds: list[float]
    buffers: float | None = None

    @property
    def qps(self) -> float:
        return 1 / min(self.seconds)


@dataclass(frozen=True)
class InterpolatedPoint:
    """A curve's values at one recall. `recall` exceeds the requested recall if the smallest ef already does."""

    recall: float
    ef: float
    qps: float
    buffers: float | None


def get_reachable_recall(target: float, *curves: Sequence[CurvePoint]) -> float:
    """Return `target` or, if some curve does not reach it, the highest recall that all `curves` reach."""
    return min(target, *(max(point.recall for point in curve) for curve in curves))


def find_bracket(curve: Sequence[CurvePoint], recall: float) -> list[CurvePoint]:
    """Return the first point that reaches `recall`, preceded by the previous point if interpolation needs it."""
    first = next(i for i, point in enumerate(curve) if point.recall >= recall)
    return [curve[first]] if first == 0 or curve[first].recall == recall else [curve[first - 1], curve[first]]


def interpolate_value(bracket: Sequence[CurvePoint], values: Sequence[float], recall: float) -> float:
    """Interpolate the logarithm of `values`, one for each point of `bracket`, linearly in recall, as the plots do."""
    if len(bracket) == 1:
        return values[0]
    fraction = (recall - bracket[0].recall) / (bracket[1].recall - bracket[0].recall)
    return float(values[0] ** (1 - fraction) * values[1] ** fraction)


def interpolate_at(curve: Sequence[CurvePoint], recall: float) -> InterpolatedPoint:
    points = find_bracket(curve, recall)
    buffers = [point.buffers for point in points if point.buffers is not None]
    return InterpolatedPoint(
        max(recall, points[0].recall),
        interpolate_value(points, [point.ef for point in points], recall),
        interpolate_value(points, [point.qps for point in points], recall),
        interpolate_value(points, buffers, recall) if len(buffers) == len(points) else None,
    )
