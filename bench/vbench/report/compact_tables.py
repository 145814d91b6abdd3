"""The tables of the compact workload.

Each trial has a `cost`, in bytes per row, seconds or blocks, and may have the `baseline_cost` of one other system.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from vbench.measure.curves import TARGET_RECALLS
from vbench.measure.equal_recall import DEFAULTS
from vbench.measure.results import BASELINE, RELEASE, Case, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow
from vbench.systems.reference_libraries import SYMPHONYQG

WORKLOAD = "compact"
MAIN_TARGET = str(TARGET_RECALLS[0])


@dataclass(frozen=True)
class _Table:
    """How to show some parts. A ratio is baseline / vsearch if `is_speed`, and otherwise its inverse."""

    title: str
    scale: float
    format_spec: str
    is_speed: bool


_QUERIES = _Table("Queries: speedup, and µs per query", 1e6, ",.0f", is_speed=True)
# By the first component of the part's name. The other parts are _QUERIES.
_TABLES = {
    "size": _Table("Index size: ratio, and bytes per row", 1, ",.0f", is_speed=False),
    "lateral": _Table("LATERAL join: time ratio, and µs per query", 1e6, ",.1f", is_speed=False),
    "cold": _Table("With little shared_buffers: ratio, and blocks read per query", 1, ",.1f", is_speed=False),
    "build": _Table("CREATE INDEX: speedup, and seconds", 1, ",.2f", is_speed=True),
    "insert": _Table("Inserts: speedup, and µs per row", 1e6, ",.0f", is_speed=True),
}
# The columns of the summary: heading, part, baseline and target.
_SUMMARY_COLUMNS = (
    ("Size to pgvector", "size", f"{BASELINE} vector", ""),
    ("To halfvec", "size", f"{BASELINE} halfvec", ""),
    ("Speed to pgvector, with distance", "k10/distance", BASELINE, MAIN_TARGET),
    ("On defaults", "k10/distance", BASELINE, DEFAULTS),
    ("LATERAL time to SymphonyQG", "lateral/id", SYMPHONYQG, MAIN_TARGET),
    ("Speed to release, k = 100", "k100/distance", RELEASE, MAIN_TARGET),
    ("k = 1,000", "k1000/distance", RELEASE, MAIN_TARGET),
    ("Blocks to release", "cold/distance", RELEASE, MAIN_TARGET),
    ("Build speed to release", "build", RELEASE, ""),
)


def _get_table(trial: Trial) -> _Table:
    return _TABLES.get(trial.variant.partition("/")[0], _QUERIES)


def _compute_speedup(trial: Trial) -> float:
    return trial.metrics["baseline_cost"] / trial.metrics["cost"]


def _format_ratio(trial: Trial) -> str:
    if not (trial.metrics["cost"] and trial.metrics.get("baseline_cost")):
        return ABSENT
    speedup = _compute_speedup(trial)
    return markdown.format_factor(speedup if _get_table(trial).is_speed else 1 / speedup)


def _format_point(trial: Trial, prefix: str) -> str:
    table, metrics = _get_table(trial), trial.metrics
    if f"{prefix}cost" not in metrics:
        return ABSENT
    text = format(table.scale * metrics[f"{prefix}cost"], table.format_spec)
    if f"{prefix}recall" not in metrics:
        return text
    ef = f", ef {metrics[f'{prefix}ef']:.0f}" if metrics[f"{prefix}ef"] else ""
    return f"{text} (recall {metrics[f'{prefix}recall']:.3f}{ef})"


def _format_row(trial: Trial) -> TableRow:
    row = {"Part": trial.variant, "Baseline": trial.notes.get("baseline", ABSENT)}
    if "target" in trial.notes:
        row["Target"] = trial.notes["target"]
    row |= {
        "Ratio": _format_ratio(trial),
        "vsearch": _format_point(trial, ""),
        "Other": _format_point(trial, "baseline_"),
    }
    return row | ({"Violations": trial.notes["violations"] or ABSENT} if "violations" in trial.notes else {})


def format_progress_line(trial: Trial) -> str:
    return " | ".join((markdown.format_index_name(trial), *(v for v in _format_row(trial).values() if v != ABSENT)))


def _format_slowest_query(trials: list[Trial]) -> str:
    """Return the lowest speedup over the release at MAIN_TARGET, and its part."""
    candidates = [
        trial
        for trial in trials
        if (trial.notes.get("baseline"), trial.notes.get("target")) == (RELEASE, MAIN_TARGET)
        and _get_table(trial) is not _TABLES["cold"]
    ]
    if not candidates:
        return ABSENT
    slowest = min(candidates, key=_compute_speedup)
    return f"{markdown.format_factor(_compute_speedup(slowest))} ({slowest.variant})"


def _format_summary_rows(case: Case) -> Iterator[TableRow]:
    for name in dict.fromkeys(map(markdown.format_index_name, case.trials)):
        trials = [trial for trial in case.trials if markdown.format_index_name(trial) == name]
        ratios = {(t.variant, t.notes.get("baseline"), t.notes.get("target", "")): _format_ratio(t) for t in trials}
        row = markdown.make_label_columns(case, trials[0])
        row |= {
            heading: ratios.get((part, system, target), ABSENT) for heading, part, system, target in _SUMMARY_COLUMNS
        }
        yield row | {"Lowest query speed to release": _format_slowest_query(trials)}


def format_sections(cases: list[Case]) -> Iterator[str]:
    summary = [row for case in cases if case.workload == WORKLOAD for row in _format_summary_rows(case)]
    yield from markdown.format_section(f"Size and speed by bits, at recall {MAIN_TARGET}", summary)
    for table in (*_TABLES.values(), _QUERIES):
        rows = [
            markdown.make_label_columns(case, trial) | _format_row(trial)
            for case, trial in find_trials(cases, WORKLOAD)
            if _get_table(trial) is table
        ]
        yield from markdown.format_section(table.title, rows)
