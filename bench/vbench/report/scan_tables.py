"""The tables of etar_scan, with their targets and the paper's values."""

from collections.abc import Iterator
from statistics import geometric_mean

from vbench.datasets.stream_scenarios import DELETE, INSERT, QUERY, REPLACE
from vbench.measure.results import BASELINE, Case, CaseTrials, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import (
    ABSENT,
    TableRow,
    format_factor,
    format_metric,
    format_milliseconds,
    format_ratio,
    make_label_columns,
)
from vbench.workloads import scan_paper, stream

RECALL_TARGET = 0.99


def _format_scan_row(case: Case, trial: Trial) -> TableRow:
    return make_label_columns(case, trial) | {
        "Recall": format_metric(trial, "recall", ".4f"),
        "Query, ms": format_milliseconds(trial, "seconds"),
        "faiss flat, ms": format_milliseconds(trial, "faiss_seconds"),
        "Speed to faiss": format_ratio(trial, trial, "faiss_seconds", "seconds"),
        "SQL scan, ms": format_milliseconds(trial, "sql_seconds"),
        "Speed to SQL": format_ratio(trial, trial, "sql_seconds", "seconds"),
        "Buffers": format_metric(trial, "buffers", ",.1f"),
        "Build, s": format_metric(trial, "build_seconds", ",.2f"),
        "Size to raw": f"{trial.metrics['size'] / trial.metrics['raw_size']:.3f}x",
    }


def _format_scan_summary_rows(case_trials: CaseTrials) -> Iterator[TableRow]:
    for name in dict.fromkeys(markdown.format_index_name(trial) for _, trial in case_trials):
        rows = [trial.metrics for _, trial in case_trials if markdown.format_index_name(trial) == name]
        faiss, sql = (
            [metrics[scan] / metrics["seconds"] for metrics in rows if scan in metrics]
            for scan in ("faiss_seconds", "sql_seconds")
        )
        max_size_ratio = max(metrics["size"] / metrics["raw_size"] for metrics in rows)
        yield {
            "Index": name,
            "Cases": str(len(rows)),
            f"Minimum recall (target {RECALL_TARGET})": f"{min(metrics['recall'] for metrics in rows):.4f}",
            "Mean speed to faiss (target 9x)": format_factor(geometric_mean(faiss) if faiss else None),
            "Mean speed to SQL": format_factor(geometric_mean(sql) if sql else None),
            "Minimum (target 40x)": format_factor(min(sql, default=None)),
            "Maximum size to raw (target 0.51x)": f"{max_size_ratio:.3f}x",
        }


def _format_paper_row(case: Case, trial: Trial) -> TableRow:
    expected, has_min_recall = scan_paper.EXPECTED_RESULTS[case.dataset], trial.variant == scan_paper.HEAP
    return {
        "Set": case.title,
        "rerank_from": trial.variant,
        "Mean head": format_metric(trial, "head", ".1f"),
        "Expected head": f"{expected.head_size:.1f}",
        "Recall": format_metric(trial, "recall", ".4f"),
        "Expected recall": f"{expected.recall[trial.variant]:.4f}",
        "Required recall": f"{expected.min_recall:.3f}" if has_min_recall else ABSENT,
        "Met": ("yes" if trial.metrics["recall"] >= expected.min_recall else "no") if has_min_recall else ABSENT,
    }


def _format_stream_row(case: Case, trial: Trial) -> TableRow:
    metrics, base = trial.metrics, trial.find_baseline(case.trials)
    recalls = [value for name, value in metrics.items() if name.startswith(stream.RECALL_PREFIX)]
    sampled = f" (from 1 in {metrics['sample']:.0f})" if metrics["sample"] > 1 else ""
    return make_label_columns(case, trial) | {
        "Stream": trial.variant,
        "ef": format_metric(trial, "ef", ".0f"),
        "Mean recall": format_metric(trial, "recall", ".4f"),
        "Minimum": f"{min(recalls):.4f}",
        f"Checks under {RECALL_TARGET}": f"{sum(recall < RECALL_TARGET for recall in recalls)} of {len(recalls)}",
        "Queries, s": format_metric(trial, QUERY, ",.2f") + sampled,
        "Writes, s": f"{metrics[INSERT] + metrics[REPLACE] + metrics[DELETE]:,.2f}",
        "VACUUM, s": format_metric(trial, stream.VACUUM, ",.2f"),
        "Total, s": format_metric(trial, "seconds", ",.2f"),
        f"Speed to {BASELINE} (target 5x)": format_ratio(base, trial, "seconds"),
        "Without VACUUM": format_ratio(base, trial, "seconds_without_vacuum"),
        "Lost rows": format_metric(trial, "lost_rows", ",.0f"),
        "Note": trial.comment or ABSENT,
    }


def _format_linear_row(case: Case, trial: Trial) -> TableRow:
    first = next(other for other in case.trials if other.system == trial.system)
    metrics = trial.metrics
    values = {
        "Rows": (format_metric(trial, "rows", ",.0f"), "rows"),
        "Build, s": (format_metric(trial, "build_seconds", ",.2f"), "build_seconds"),
        "Query, ms": (format_milliseconds(trial, "seconds"), "seconds"),
        "Size, MiB": (markdown.format_mebibytes(metrics["size"]), "size"),
        "Build's memory, MiB": (markdown.format_mebibytes(metrics["build_memory"]), "build_memory"),
        "Query's memory, MiB": (markdown.format_mebibytes(metrics["memory"]), "memory"),
    }
    columns = {title: f"{value} ({format_ratio(trial, first, name)})" for title, (value, name) in values.items()}
    return make_label_columns(case, trial) | columns | {"Recall": format_metric(trial, "recall", ".4f")}


def format_sections(cases: list[Case]) -> Iterator[str]:
    for title, workload, format_row in (
        (f"ETAR's paper, with {scan_paper.INDEX_OPTIONS}", "scan-paper", _format_paper_row),
        ("Streams, with synchronous commits", "stream", _format_stream_row),
        ("Scaling with the row count, and ratios to the smallest table", "linear", _format_linear_row),
        ("Defaults, against exact scans", "scan", _format_scan_row),
    ):
        yield from markdown.format_section(
            title, [format_row(*case_trial) for case_trial in find_trials(cases, workload)]
        )
    yield from markdown.format_section(
        "Defaults, summary (means are geometric)", list(_format_scan_summary_rows(find_trials(cases, "scan")))
    )
