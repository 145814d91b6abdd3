"""Measures recall and speed over a range of ef, repeating only the points that reported values depend on."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Protocol

from vbench import Ids, K
from vbench.measure.curves import TARGET_RECALLS, CurvePoint, find_bracket, get_reachable_recall
from vbench.measure.results import IndexResult
from vbench.progress import log_progress

# A curve extends this far beyond the highest target recall.
RECALL_MARGIN = 0.003
EF_GROWTH_FACTOR = 1.5
# Points are added until the two ef values around each target recall are within this ratio.
MAX_BRACKET_RATIO = 1.25
# Without this limit, ef would keep growing for hours for a system whose recall has stopped improving.
MAX_QUERY_SECONDS = 0.1


class RecallSource(Protocol):
    def compute_recall(self, ids: Ids) -> float: ...


@dataclass(frozen=True)
class PassResult:
    """The result of running every query once. `seconds` and `buffers` are totals."""

    ids: Ids
    seconds: float
    buffers: int | None = None

    def to_point(self, ef: int, truth: RecallSource) -> CurvePoint:
        count = len(self.ids)
        buffers = None if self.buffers is None else self.buffers / count
        return CurvePoint(ef, truth.compute_recall(self.ids), [self.seconds / count], buffers)


class SearchSystem(Protocol):
    entry: IndexResult
    max_ef: int

    def search(self, ef: int) -> PassResult: ...


def _add_point(system: SearchSystem, ef: int, truth: RecallSource) -> None:
    point = system.search(ef).to_point(ef, truth)
    bisect.insort(system.entry.curve, point, key=lambda p: p.ef)
    buffers_text = "" if point.buffers is None else f" {point.buffers:8.1f} buffers"
    log_progress(
        f"  {system.entry.label:18} ef {ef:5}  recall {point.recall:.4f} {point.qps:8.0f} queries/s{buffers_text}"
    )


def _find_reported_brackets(
    entry: IndexResult, entries: list[IndexResult], targets: Sequence[float]
) -> list[list[CurvePoint]]:
    """Return the brackets that determine the reported values of `entry` and every ratio that involves it."""
    compared_entries = [entry] + [
        e for e in entries if e.find_baseline(entries) is entry or entry.find_baseline(entries) is e
    ]
    recalls = {
        get_reachable_recall(target, entry.curve, other.curve) for target in targets for other in compared_entries
    }
    return [find_bracket(entry.curve, recall) for recall in sorted(recalls)]


def _get_next_larger_ef(system: SearchSystem, max_recall: float) -> int | None:
    curve = system.entry.curve
    if not curve:
        return K
    last = curve[-1]
    if last.recall < max_recall and last.ef < system.max_ef and last.seconds[0] < MAX_QUERY_SECONDS:
        return min(round(last.ef * EF_GROWTH_FACTOR), system.max_ef)
    return None


def _get_bisecting_ef(entry: IndexResult, entries: list[IndexResult], targets: Sequence[float]) -> int | None:
    for points in _find_reported_brackets(entry, entries, targets):
        if points[-1].ef > MAX_BRACKET_RATIO * points[0].ef:
            return round(math.sqrt(points[0].ef * points[-1].ef))
    return None


def sweep_ef(
    systems: Sequence[SearchSystem], truth: RecallSource, passes: int, targets: Sequence[float] = TARGET_RECALLS
) -> None:
    """Fill in the curve of each of `systems`, interleaving their passes."""
    entries = [system.entry for system in systems]
    for system in systems:
        system.search(K)  # Untimed, to warm caches and let the server choose a cached plan.

    while pending := [
        (candidate, ef) for candidate in systems if (ef := _get_next_larger_ef(candidate, max(targets) + RECALL_MARGIN))
    ]:
        for system, ef in pending:
            _add_point(system, ef, truth)
    while pending := [
        (candidate, ef) for candidate in systems if (ef := _get_bisecting_ef(candidate.entry, entries, targets))
    ]:
        for system, ef in pending:
            _add_point(system, ef, truth)

    repeats = []
    for system in systems:
        reported_points = {
            p.ef: p for points in _find_reported_brackets(system.entry, entries, targets) for p in points
        }
        repeats.append([(system, point) for point in reported_points.values()])
    for pass_number in range(2, passes + 1):
        log_progress(f"  pass {pass_number} of {passes} over the points that bracket the target recalls")
        for round_points in zip_longest(*repeats):
            for system, point in filter(None, round_points):
                result = system.search(point.ef)
                point.seconds.append(result.seconds / len(result.ids))
