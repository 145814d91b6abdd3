"""Markdown formatting that all reports share."""

import re
from collections.abc import Iterable, Iterator, Sequence

from vbench.measure.results import Case, IndexResult, Trial

ABSENT = "-"

TableRow = dict[str, str]


def escape_text(text: str) -> str:
    return re.sub(r"([\\`*|<&]|\](?=\())", r"\\\1", " ".join(text.split()))


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[escape_text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def format_section(title: str, rows: Sequence[TableRow]) -> Iterator[str]:
    """Yield a heading and a table, or nothing if `rows` is empty."""
    if rows:
        yield f"## {title}\n\n{format_table(list(rows[0]), (list(row.values()) for row in rows))}"


def format_index_name(index: IndexResult | Trial) -> str:
    name = index.label if isinstance(index, IndexResult) else index.system
    return f"{name} ({index.options})" if index.options else name


def make_label_columns(case: Case, trial: Trial) -> TableRow:
    return {"Set": case.title, "Index": format_index_name(trial)}


def make_configuration_columns(case: Case, trial: Trial) -> TableRow:
    return make_label_columns(case, trial) | {"Configuration": trial.variant}


def format_factor(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}x"


def format_metric(trial: Trial, name: str, format_spec: str) -> str:
    return format(trial.metrics[name], format_spec) if name in trial.metrics else ABSENT


def format_interval(trial: Trial, name: str, format_spec: str) -> str:
    return f"{format_metric(trial, f'{name}_low', format_spec)} to {format_metric(trial, f'{name}_high', format_spec)}"


def format_milliseconds(trial: Trial, name: str) -> str:
    return f"{1000 * trial.metrics[name]:,.3f}" if name in trial.metrics else ABSENT


def format_ratio(
    numerator: Trial | None, denominator: Trial | None, name: str, denominator_name: str | None = None
) -> str:
    denominator_name = denominator_name or name
    if not (numerator and denominator and name in numerator.metrics and denominator_name in denominator.metrics):
        return ABSENT
    return format_factor(numerator.metrics[name] / denominator.metrics[denominator_name])


def format_mebibytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:,.1f}"


def format_timing(trial: Trial, name: str) -> str:
    """Format the time, query count and note of the plan `name`."""
    note = trial.notes.get(name, ABSENT)
    if f"{name}_seconds" not in trial.metrics:
        return note
    return f"{format_milliseconds(trial, f'{name}_seconds')} ms (n={trial.metrics[f'{name}_queries']:.0f}), {note}"


def make_evaluation_columns(trial: Trial) -> TableRow:
    metrics = trial.metrics
    return {
        "Rows": f"{metrics['rows']:.4g} of {metrics['expected_rows']:.4g}",
        "Recall": f"{metrics['recall']:.3f} ± {metrics['recall_error']:.3f} (n={metrics['queries']:.0f})",
        "Violations": trial.notes["violations"] or ABSENT,
    }


def format_progress_line(trial: Trial, row: TableRow) -> str:
    """Format a table row as a progress message."""
    shown = (f"{name.lower()}: {value}" for name, value in row.items() if value != ABSENT)
    return " | ".join((f"{trial.system} {trial.variant}", *shown))
