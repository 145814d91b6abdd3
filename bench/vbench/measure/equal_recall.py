"""Compares one system with several baselines at equal recall, measuring only the points that the ratios depend on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from vbench.measure import curves
from vbench.measure.curves import CurvePoint
from vbench.measure.min_ef import RecallCurve

# The names of the comparisons that are not at a fixed target recall; see compare_systems().
MATCHED, DEFAULTS, BOTH_DEFAULTS = "matched", "defaults", "both defaults"


@dataclass(frozen=True, eq=False)
class SystemSearch:
    """One system's way to run a query set.

    `measure_cost` runs one pass at a point's ef, and returns the seconds or the blocks per query. `default_point` has
    the recall with default settings.
    """

    system: str
    curve: RecallCurve
    measure_cost: Callable[[CurvePoint], float]
    default_point: CurvePoint | None = None


@dataclass(frozen=True)
class OperatingPoint:
    system: str
    recall: float
    ef: float
    cost: float


@dataclass(frozen=True)
class Comparison:
    name: str
    subject: OperatingPoint
    baseline: OperatingPoint | None = None


@dataclass(frozen=True)
class _Bracket:
    """The one or two points from which the values of `search` at `recall` are interpolated."""

    search: SystemSearch
    recall: float
    points: list[CurvePoint]


def _find_brackets(searches: Sequence[SystemSearch], target: float) -> list[_Bracket]:
    """Return a bracket of each of `searches` at `target`, or at the highest recall that all of them reach."""
    recall = target
    for search in searches:
        if search.curve.find_min_ef(recall) is None:
            recall = curves.get_reachable_recall(recall, search.curve.measured_points)
    for search in searches:
        search.curve.find_min_ef(recall)
    return [_Bracket(search, recall, curves.find_bracket(search.curve.measured_points, recall)) for search in searches]


def _plan_comparisons(
    searches: Sequence[SystemSearch], targets: Sequence[float]
) -> Iterator[tuple[str, list[_Bracket]]]:
    """Yield the name and the brackets of each comparison. `searches` are the subject and at most one baseline."""
    subject, *baselines = searches
    for target in targets:
        yield str(target), _find_brackets(searches, target)
    if baselines and (recall := max(search.curve.measured_points[0].recall for search in searches)) > min(targets):
        yield MATCHED, _find_brackets(searches, recall)
    if subject.default_point:
        defaults = [_Bracket(search, p.recall, [p]) for search in searches if (p := search.default_point)]
        yield DEFAULTS, [defaults[0], *_find_brackets(baselines, subject.default_point.recall)]
        if len(defaults) > 1:
            yield BOTH_DEFAULTS, defaults


def compare_systems(
    subject: SystemSearch, baselines: Sequence[SystemSearch], targets: Sequence[float], pass_count: int
) -> list[Comparison]:
    """Compare `subject` with each of `baselines`, by the minimum cost in `pass_count` interleaved passes.

    A comparison that is named after one of `targets` is at that recall, but uses a system's lowest ef if that
    exceeds it. MATCHED is then added, at the lowest recall that both systems can have. In DEFAULTS, the baseline is at
    the recall of the subject's `default_point`. BOTH_DEFAULTS compares two default points, whatever their recall.
    """
    groups = [[subject, baseline] for baseline in baselines] or [[subject]]
    planned = [comparison for searches in groups for comparison in _plan_comparisons(searches, targets)]
    points = {(b.search, point.ef): point for _, brackets in planned for b in brackets for point in b.points}
    passes = [
        {(search, ef): search.measure_cost(point) for (search, ef), point in points.items()} for _ in range(pass_count)
    ]

    def interpolate(bracket: _Bracket) -> OperatingPoint:
        costs = [min(costs[bracket.search, point.ef] for costs in passes) for point in bracket.points]
        return OperatingPoint(
            bracket.search.system,
            max(bracket.recall, bracket.points[0].recall),
            curves.interpolate_value(bracket.points, [point.ef for point in bracket.points], bracket.recall),
            curves.interpolate_value(bracket.points, costs, bracket.recall),
        )

    return [Comparison(name, *map(interpolate, brackets)) for name, brackets in planned]
