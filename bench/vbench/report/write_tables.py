"""The tables of writes, VACUUM and concurrent clients, with their targets."""

from collections.abc import Callable, Iterator

from vbench.measure.results import BASELINE, Case, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import TableRow, format_metric, format_ratio


def _format_build_row(trial: Trial, base: Trial | None) -> TableRow:
    return {
        "Build, s": format_metric(trial, "seconds", ",.2f") + (" (reused)" if trial.metrics["reused"] else ""),
        f"Speed to {BASELINE} (etar_scan's target 20x)": format_ratio(base, trial, "seconds"),
    }


def _format_insert_row(trial: Trial, base: Trial | None) -> TableRow:
    return {
        "Type and statement": trial.variant,
        "New rows": f"{trial.metrics['rows']:,.0f} ({trial.metrics['query_rows']:,.0f} from the queries)",
        "Repetitions": format_metric(trial, "repetitions", ".0f"),
        "Rows/s": format_metric(trial, "rate", ",.0f"),
        f"To {BASELINE} (target 4x or more; etar_scan's 20x)": format_ratio(trial, base, "rate"),
        "WAL bytes per row": format_metric(trial, "wal", ",.0f"),
        f"To {BASELINE} (target 1.5x or less)": format_ratio(trial, base, "wal"),
    }


def _format_update_row(trial: Trial, base: Trial | None) -> TableRow:
    return {
        "Column": trial.variant,
        "Rows": format_metric(trial, "rows", ",.0f"),
        "Rows/s": format_metric(trial, "rate", ",.0f"),
        f"To {BASELINE} (target 5x or more)": format_ratio(trial, base, "rate"),
        "Index before, bytes": format_metric(trial, "size_before", ",.0f"),
        "After (target: no new nodes)": format_metric(trial, "size_after", ",.0f"),
    }


def _format_vacuum_row(trial: Trial, base: Trial | None) -> TableRow:
    def format_bound(result: Trial | None) -> str:
        return "more than " if result and result.metrics["cancelled"] else ""

    return {
        "Deleted": trial.variant,
        "VACUUM, s": format_bound(trial) + format_metric(trial, "seconds", ",.2f"),
        f"Speed to {BASELINE} (target 10x or more)": format_bound(base) + format_ratio(base, trial, "seconds"),
        "REINDEX, s": format_metric(trial, "reindex_seconds", ",.2f"),
        "Time to REINDEX (target 2x or less)": format_ratio(trial, trial, "seconds", "reindex_seconds"),
        "ef": format_metric(trial, "ef", ".0f"),
        "Recall after VACUUM": format_metric(trial, "recall", ".4f"),
        "After REINDEX": format_metric(trial, "reindex_recall", ".4f"),
        "Lost rows": format_metric(trial, "lost_rows", ",.0f"),
    }


def _format_churn_row(trial: Trial, _: Trial | None) -> TableRow:
    metrics = trial.metrics
    return {
        "Rows inserted": format_metric(trial, "inserted", ",.0f"),
        "Buffers (recall)": f"{metrics['buffers']:,.1f} ({metrics['recall']:.4f})",
        "After REINDEX": f"{metrics['rebuilt_buffers']:,.1f} ({metrics['rebuilt_recall']:.4f})",
        "Ratio (target 1.15x or less)": format_ratio(trial, trial, "buffers", "rebuilt_buffers"),
        "Size, MiB": markdown.format_mebibytes(metrics["size"]),
        "After REINDEX, MiB": markdown.format_mebibytes(metrics["rebuilt_size"]),
        "Ratio (target 1.3x or less)": format_ratio(trial, trial, "size", "rebuilt_size"),
        "Lost rows": format_metric(trial, "lost_rows", ",.0f"),
    }


def _format_clients_row(trial: Trial, _: Trial | None) -> TableRow:
    return {
        "ef": format_metric(trial, "ef", ".0f"),
        "Recall": format_metric(trial, "recall", ".4f"),
        "One client, queries/s": format_metric(trial, "one_client", ",.0f"),
        "Two clients": format_metric(trial, "two_clients", ",.0f"),
        "Ratio (target 1.8x or more)": format_ratio(trial, trial, "two_clients", "one_client"),
    }


TABLE_FORMATS: dict[str, tuple[str, Callable[[Trial, Trial | None], TableRow]]] = {
    "build": ("CREATE INDEX on one core", _format_build_row),
    "insert": ("Inserts into the full index, after a checkpoint", _format_insert_row),
    "update": ("UPDATE of an indexed column that does not change the vector", _format_update_row),
    "vacuum": ("VACUUM after deleting rows at random", _format_vacuum_row),
    "churn": ("After the table is replaced 5 times, 20% at a time", _format_churn_row),
    "clients": ("Two clients against one", _format_clients_row),
}


def format_sections(cases: list[Case]) -> Iterator[str]:
    for workload, (title, format_row) in TABLE_FORMATS.items():
        rows = [
            markdown.make_label_columns(case, trial) | format_row(trial, trial.find_baseline(case.trials))
            for case, trial in find_trials(cases, workload)
        ]
        yield from markdown.format_section(title, rows)
