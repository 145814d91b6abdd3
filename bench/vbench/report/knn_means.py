"""The ratios of the knn workload, as geometric means over data sets and metrics."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from vbench.measure.curves import TARGET_RECALLS, get_reachable_recall, interpolate_at
from vbench.measure.results import BASELINE, Case, IndexResult
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow, format_factor

LARGE_ROWS = 100_000
REFERENCE_LIBRARY = "hnswlib"

# A case, the result of a vsearch index in it, and the result that it is compared with.
Pair = tuple[Case, IndexResult, IndexResult]


def _compute_speedup(pair: Pair, target: float) -> float:
    _, result, baseline = pair
    recall = get_reachable_recall(target, result.curve, baseline.curve)
    return interpolate_at(result.curve, recall).qps / interpolate_at(baseline.curve, recall).qps


def _format_mean_speedup(pairs: Sequence[Pair], target: float) -> str:
    if not pairs:
        return ABSENT
    worst = min(pairs, key=lambda pair: _compute_speedup(pair, target))
    minimum = f"min {format_factor(_compute_speedup(worst, target))}, {worst[0].dataset} {worst[0].metric}"
    return (
        f"{format_factor(geometric_mean(_compute_speedup(pair, target) for pair in pairs))} of {len(pairs)} ({minimum})"
    )


def _format_row(case_entries: list[tuple[Case, IndexResult]]) -> TableRow:
    baselines = [(case, entry, base) for case, entry in case_entries if (base := entry.find_baseline(case.entries))]
    references = [
        (case, entry, e) for case, entry in case_entries for e in case.entries if e.system == REFERENCE_LIBRARY
    ]
    row = {
        "Sets": ", ".join(dict.fromkeys(case.dataset for case, _ in case_entries)),
        "Index": markdown.format_index_name(case_entries[0][1]),
    }
    for name, pairs in ((BASELINE, baselines), (REFERENCE_LIBRARY, references)):
        row |= {f"To {name} at {target}": _format_mean_speedup(pairs, target) for target in TARGET_RECALLS}
    builds = [baseline.build_seconds / result.build_seconds for _, result, baseline in baselines]
    return row | {"Build speed": format_factor(geometric_mean(builds) if builds else None)}


def format_sections(cases: list[Case]) -> Iterator[str]:
    """Yield the table of means. Data sets with fewer than LARGE_ROWS rows are averaged separately."""
    groups: dict[tuple[bool, str], list[tuple[Case, IndexResult]]] = {}
    for case in cases:
        for entry in case.entries if case.workload == "knn" else ():
            if entry.curve and entry.column_type and entry.system != BASELINE:
                groups.setdefault((case.row_count < LARGE_ROWS, markdown.format_index_name(entry)), []).append(
                    (case, entry)
                )
    rows = [_format_row(groups[key]) for key in sorted(groups)]
    yield from markdown.format_section(
        "Queries per second at equal recall, in geometric mean over sets and metrics", rows
    )
