"""The tables of the live, copies and pages workloads."""

from collections.abc import Callable, Iterator

from vbench import K
from vbench.measure import tolerances
from vbench.measure.results import Case, CaseTrials, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow, format_metric, format_ratio
from vbench.systems.feedback import WARMUP_QUERIES
from vbench.workloads import live, pages


def _format_violations(violations: list[str]) -> TableRow:
    return {"Violations": ", ".join(violations) or ABSENT}


def _format_recall_columns(trial: Trial, prefix: str = "") -> TableRow:
    recall, error = trial.metrics[f"{prefix}recall"], trial.metrics[f"{prefix}recall_error"]
    return {
        f"First {live.FIRST_QUERIES}": format_metric(trial, f"{prefix}first_recall", ".3f"),
        f"After {WARMUP_QUERIES:,}": f"{recall:.4f} ± {error:.4f}",
    }


def _format_sequence_row(trial: Trial, prefix: str = "") -> TableRow:
    return _format_recall_columns(trial, prefix) | {
        "All queries": format_metric(trial, f"{prefix}overall_recall", ".4f"),
        "vsearch_stat_indexes": format_metric(trial, f"{prefix}stat_recall", ".4f"),
        "Its interval": markdown.format_interval(trial, f"{prefix}stat_recall", ".3f"),
        "Sampled": format_metric(trial, f"{prefix}stat_sampled_queries", ",.0f"),
        "Buffers": format_metric(trial, f"{prefix}buffers", ",.1f"),
        "Best ef": format_metric(trial, "best_ef", ".0f"),
        "Cost": format_ratio(trial, trial, f"{prefix}buffers", "best_buffers"),
        **_format_violations(tolerances.find_live_violations(trial.metrics, prefix)),
    }


def _format_shift_row(trial: Trial) -> TableRow:
    return {"Preceded by": trial.comment} | _format_sequence_row(trial, live.SHIFT_PREFIX)


def _format_sampling_row(trial: Trial) -> TableRow:
    return {
        "Share of CPU time": format_metric(trial, "sampling_share", ".1%"),
        "p99 with sampling, ms": markdown.format_milliseconds(trial, "on_p99"),
        "p99 without, ms": markdown.format_milliseconds(trial, "frozen_p99"),
        **_format_violations(tolerances.find_sampling_violations(trial.metrics)),
    }


def _format_copies_row(trial: Trial) -> TableRow:
    return {
        "Rows": format_metric(trial, "rows", ",.0f"),
        "Target": format_metric(trial, "target", "g"),
        **_format_recall_columns(trial),
        "vsearch_recall": format_metric(trial, "estimated_recall", ".4f"),
        "Its interval": markdown.format_interval(trial, "estimated_recall", ".4f"),
        **_format_violations(tolerances.find_copies_violations(trial.metrics)),
    }


def _format_pages_row(trial: Trial) -> TableRow:
    return {
        "Target": format_metric(trial, "target", "g"),
        f"Recall@{pages.PAGE_COUNT * K}": format_metric(trial, "recall", ".4f"),
        "Repeated rows": format_metric(trial, "repeated_rows", ",.0f"),
        "Queries with any": format_metric(trial, "queries_with_repeats", ",.0f"),
        "Pages planned with the index": format_metric(trial, "index_pages", ".0f"),
        **_format_violations(tolerances.find_pages_violations(trial.metrics)),
    }


def format_sections(cases: list[Case]) -> Iterator[str]:
    def find_live_trials(metric: str) -> CaseTrials:
        return [(case, trial) for case, trial in find_trials(cases, "live") if metric in trial.metrics]

    tables: list[tuple[str, Callable[[Trial], TableRow], CaseTrials]] = [
        ("Live recall after a reset", _format_sequence_row, find_live_trials("recall")),
        ("Live recall after the queries change", _format_shift_row, find_live_trials(f"{live.SHIFT_PREFIX}recall")),
        ("Cost of sampling", _format_sampling_row, find_live_trials("sampling_share")),
        ("Recall with near-copies", _format_copies_row, find_trials(cases, "copies")),
        (f"{pages.PAGE_COUNT} pages of {K} rows", _format_pages_row, find_trials(cases, "pages")),
    ]
    for title, format_row, trials in tables:
        rows = [markdown.make_configuration_columns(case, trial) | format_row(trial) for case, trial in trials]
        yield from markdown.format_section(title, rows)
