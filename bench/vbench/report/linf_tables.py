"""The tables of linf_subset."""

from collections.abc import Iterator

from vbench.measure.results import Case, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import (
    TableRow,
    format_factor,
    format_mebibytes,
    format_metric,
    format_milliseconds,
    format_ratio,
    make_label_columns,
)
from vbench.workloads import linf


def _format_exactness(case: Case, trial: Trial) -> TableRow:
    return {
        "Results equal to NumPy's": f"{case.query_count - trial.metrics['wrong_results']:.0f} of {case.query_count}"
    }


def _format_search_row(case: Case, trial: Trial) -> TableRow:
    return make_label_columns(case, trial) | {
        "Variant": trial.variant,
        "Query, ms": format_milliseconds(trial, "seconds"),
        "Table scan, ms": format_milliseconds(trial, "sql_seconds"),
        "Speed to scan": format_ratio(trial, trial, "sql_seconds", "seconds"),
        **_format_exactness(case, trial),
        "Subset": format_metric(trial, "subset", ",.0f"),
        "Vectors read": format_metric(trial, "vectors_read", ",.1f"),
        "Build, s": format_metric(trial, "build_seconds", ",.2f"),
        "Size, MiB": format_mebibytes(trial.metrics["size"]),
        "Advice": trial.comment,
    }


def _format_nearest_row(case: Case, trial: Trial) -> TableRow:
    first = next(other for other in case.trials if other.variant == trial.variant)

    def format_with_ratio(name: str, format_spec: str) -> str:
        return f"{format_metric(trial, name, format_spec)} ({format_ratio(trial, first, name)})"

    return make_label_columns(case, trial) | {
        "Method": trial.variant,
        "Dimensions": format_metric(trial, "dimensions", ",.0f"),
        "Coordinates read": format_with_ratio("coordinates", ",.0f"),
        "Pages": format_with_ratio("pages", ",.1f"),
        "Mean distance to optimum": format_metric(trial, "mean_ratio", ".3f"),
        "Worst": format_metric(trial, "worst_ratio", ".3f"),
        "Guarantee": format_metric(trial, "guarantee", ".0f"),
    }


def _format_build_row(case: Case, trial: Trial) -> TableRow:
    first, current = (t.metrics["build_seconds"] / t.metrics["rows"] for t in (case.trials[0], trial))
    return make_label_columns(case, trial) | {
        "Rows": format_metric(trial, "rows", ",.0f"),
        "Build, s": format_metric(trial, "build_seconds", ",.2f"),
        "Per row, ms": f"{1000 * current:,.3f} ({format_factor(current / first)})",
        "Kernel, s": format_metric(trial, "kernel_seconds", ",.2f"),
        "Build to kernel (target 2x)": format_ratio(trial, trial, "build_seconds", "kernel_seconds"),
        "Memory, MiB": format_mebibytes(trial.metrics["build_memory"]),
        "Size, MiB": format_mebibytes(trial.metrics["size"]),
        **_format_exactness(case, trial),
    }


def format_sections(cases: list[Case]) -> Iterator[str]:
    searches = [
        case_trial for variant in (linf.BUILT, linf.LOADED) for case_trial in find_trials(cases, "linf", variant)
    ]
    nearest = [
        case_trial for variant in linf.NEAREST_METHODS for case_trial in find_trials(cases, "linf-nearest", variant)
    ]
    for title, format_row, rows in (
        ("Exact top 10 in L-infinity, against the table scan", _format_search_row, searches),
        ("vsearch_linf_nearest, with the ratio to the fewest dimensions (target 2x)", _format_nearest_row, nearest),
        (
            "Building linf_subset, with the ratio to the smaller table",
            _format_build_row,
            find_trials(cases, "linf-build"),
        ),
    ):
        yield from markdown.format_section(title, [format_row(*case_trial) for case_trial in rows])
    if any(case.workload.startswith("linf") for case in cases):
        yield f"In the linf workloads, linf_subset was built with maintenance_work_mem={linf.BUILD_MEMORY}."
