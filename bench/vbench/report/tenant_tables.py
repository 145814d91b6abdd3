"""The tables of the tenants, zipf and joins workloads."""

from collections.abc import Iterator

from vbench.measure.results import Case, Trial, find_trials
from vbench.report import filter_tables, markdown
from vbench.report.markdown import TableRow, format_factor, format_metric, format_ratio


def format_tenant_row(trial: Trial) -> TableRow:
    return {
        "Tenant's rows": format_metric(trial, "tenant_rows", ",.0f"),
        "Time to unfiltered (target 1.5x)": format_ratio(trial, trial, "vsearch_seconds", "unfiltered_seconds"),
        **markdown.make_evaluation_columns(trial),
        "Among all tenants": format_metric(trial, "mixed_recall", ".3f"),
        "Without feedback": format_metric(trial, "calibrated_recall", ".3f"),
        "vsearch": markdown.format_timing(trial, "vsearch"),
        "Unfiltered": markdown.format_timing(trial, "unfiltered"),
    }


def format_join_row(trial: Trial) -> TableRow:
    return {
        "To fastest plan (target 2x)": format_factor(filter_tables.compute_plan_slowdown(trial)),
        **markdown.make_evaluation_columns(trial),
        "vsearch": markdown.format_timing(trial, "vsearch"),
        "Forced": markdown.format_timing(trial, "forced"),
    }


def _format_zipf_row(trial: Trial) -> TableRow:
    def format_comparison(name: str, format_spec: str, unit: int = 1) -> str:
        keyed, unkeyed = (trial.metrics[f"{prefix}_{name}"] / unit for prefix in ("keyed", "unkeyed"))
        return f"{keyed:{format_spec}} / {unkeyed:{format_spec}} = {format_factor(keyed / unkeyed)}"

    return {
        "Size, MiB (target 1.2x)": format_comparison("size", ",.1f", 2**20),
        "Build, s (1.2x)": format_comparison("seconds", ".1f"),
        "COPY, rows/s (1x)": format_comparison("copy_rate", ",.0f"),
        "INSERT, rows/s (1x)": format_comparison("insert_rate", ",.0f"),
    }


def format_sections(cases: list[Case]) -> Iterator[str]:
    for workload, title, format_row in (
        ("tenants", "Queries for one tenant", format_tenant_row),
        ("zipf", "Tenants of Zipf sizes, with and without the key column", _format_zipf_row),
        ("joins", "Joins and policies", format_join_row),
    ):
        trials = find_trials(cases, workload)
        yield from markdown.format_section(
            title, [markdown.make_configuration_columns(case, trial) | format_row(trial) for case, trial in trials]
        )
