"""The table of the revisions workload."""

from collections.abc import Iterator

from vbench.measure.results import Case, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow, format_metric

MAX_RATIO = 1.03
# The confidence interval of a median cannot reach 95% with fewer rounds.
MIN_ROUNDS = 6


def _classify_ratio(trial: Trial) -> str:
    """Return whether the confidence interval shows that the ratio is at most MAX_RATIO."""
    if trial.metrics["rounds"] < MIN_ROUNDS:
        return "too few rounds"
    if trial.metrics["ratio_high"] <= MAX_RATIO:
        return "yes"
    return "no" if trial.metrics["ratio_low"] > MAX_RATIO else "inconclusive"


def _format_row(case: Case, trial: Trial) -> TableRow:
    metrics = trial.metrics
    recalls = f"{metrics['old_recall']:.3f}, {metrics['new_recall']:.3f}" if "old_recall" in metrics else ABSENT
    return markdown.make_label_columns(case, trial) | {
        "Operation": trial.variant,
        "Old, µs": f"{1e6 * metrics['old_seconds']:,.1f}",
        "New, µs": f"{1e6 * metrics['new_seconds']:,.1f}",
        "New / old": format_metric(trial, "ratio", ".3f"),
        "95% interval": markdown.format_interval(trial, "ratio", ".3f"),
        f"At most {MAX_RATIO}": _classify_ratio(trial),
        "Rounds": format_metric(trial, "rounds", ".0f"),
        "Recall: old, new": recalls,
    }


def format_sections(cases: list[Case]) -> Iterator[str]:
    rows = [_format_row(case, trial) for case, trial in find_trials(cases, "revisions")]
    yield from markdown.format_section("Backend CPU time per build, query or inserted row in two revisions", rows)
