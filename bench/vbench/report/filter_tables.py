"""The tables of the filters and interfaces workloads."""

from collections.abc import Iterator
from statistics import geometric_mean

from vbench.measure.results import BASELINE, Case, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow, format_factor, format_ratio, make_label_columns

# The title of each workload, and the target of its mean speedup.
FILTER_WORKLOADS = {"filters": ("Filters", 3), "filters-keyed": ("Filters on a key column", 15)}


def compute_speedup(trial: Trial) -> float:
    """Return vsearch's speedup over the faster of the exact plan and pgvector's tuned iterative scan."""
    baseline_times = (trial.metrics.get(f"{name}_seconds", float("inf")) for name in ("exact", "iterative"))
    return min(baseline_times) / trial.metrics["vsearch_seconds"]


def compute_plan_slowdown(trial: Trial) -> float:
    """Return the default plan's time divided by that of the fastest plan, which may be the default."""
    return max(1, trial.metrics["vsearch_seconds"] / trial.metrics.get("forced_seconds", float("inf")))


def _is_shape_trial(trial: Trial) -> bool:
    return "plain_seconds" in trial.metrics


def format_comparison(trial: Trial) -> TableRow:
    return {
        "Speed": format_factor(compute_speedup(trial)),
        **markdown.make_evaluation_columns(trial),
        "vsearch": markdown.format_timing(trial, "vsearch"),
        "Exact": markdown.format_timing(trial, "exact"),
        "Iterative": markdown.format_timing(trial, "iterative"),
    }


def _format_filter_row(trial: Trial) -> TableRow:
    return format_comparison(trial) | {
        "To fastest plan": format_factor(compute_plan_slowdown(trial)),
        "Forced": markdown.format_timing(trial, "forced"),
    }


def _format_shape_row(trial: Trial) -> TableRow:
    return {
        "Time to plain kNN": format_ratio(trial, trial, "vsearch_seconds", "plain_seconds"),
        "Speed": format_ratio(trial, trial, f"{BASELINE}_seconds", "vsearch_seconds"),
        **markdown.make_evaluation_columns(trial),
        "vsearch": markdown.format_timing(trial, "vsearch"),
        "Plain kNN": markdown.format_timing(trial, "plain"),
        BASELINE: markdown.format_timing(trial, BASELINE),
    }


def format_progress_line(trial: Trial) -> str:
    return markdown.format_progress_line(
        trial, _format_shape_row(trial) if _is_shape_trial(trial) else _format_filter_row(trial)
    )


def _format_summary_rows(case: Case, target: int) -> Iterator[TableRow]:
    filtered = [trial for trial in case.trials if not _is_shape_trial(trial)]
    for system in dict.fromkeys(trial.system for trial in filtered):
        trials = [trial for trial in filtered if trial.system == system]
        slowest, worst_plan = min(trials, key=compute_speedup), max(trials, key=compute_plan_slowdown)
        yield make_label_columns(case, slowest) | {
            "Configurations": str(len(trials)),
            f"Mean speed (target {target}x)": format_factor(geometric_mean(map(compute_speedup, trials))),
            "Worst (0.83x)": f"{format_factor(compute_speedup(slowest))} at {slowest.variant}",
            "Worst to fastest plan (2x)": f"{format_factor(compute_plan_slowdown(worst_plan))} at {worst_plan.variant}",
            "With violations": ", ".join(trial.variant for trial in trials if trial.notes["violations"]) or ABSENT,
        }


def _format_filter_sections(cases: list[Case], workload: str, title: str, target: int) -> Iterator[str]:
    yield from markdown.format_section(
        f"{title}, against the better of the exact plan and pgvector's iterative scan",
        [row for case in cases if case.workload == workload for row in _format_summary_rows(case, target)],
    )
    for section_title, format_row, is_shape in (
        (f"{title}, by configuration", _format_filter_row, False),
        ("Thresholds (target 1.5x), and DESC", _format_shape_row, True),
    ):
        rows = [
            markdown.make_configuration_columns(case, t) | format_row(t)
            for case, t in find_trials(cases, workload)
            if _is_shape_trial(t) == is_shape
        ]
        yield from markdown.format_section(section_title, rows)


def format_sections(cases: list[Case]) -> Iterator[str]:
    for workload, (title, target) in FILTER_WORKLOADS.items():
        yield from _format_filter_sections(cases, workload, title, target)
    slowest_first = sorted(find_trials(cases, "interfaces"), key=lambda pair: compute_speedup(pair[1]))
    rows = [
        markdown.make_configuration_columns(case, trial) | format_comparison(trial) for case, trial in slowest_first
    ]
    yield from markdown.format_section("Interfaces, against pgvector's better plan, worst first", rows)
    if slowest_first or any(case.workload in FILTER_WORKLOADS for case in cases):
        yield "A time is the mean of the first n queries, and n is smaller for a slow plan."
