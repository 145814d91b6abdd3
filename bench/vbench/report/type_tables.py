"""The table that the l1, bit and sparsevec workloads add to those of knn."""

from collections.abc import Iterator

from vbench.measure.results import Case, find_trials
from vbench.report import markdown


def format_sections(cases: list[Case]) -> Iterator[str]:
    rows = [
        {
            "Set": case.title,
            "Index": f"{trial.system}, {workload}",
            "Recall, first pass": markdown.format_metric(trial, "first_recall", ".4f"),
            "Recall": markdown.format_metric(trial, "recall", ".4f"),
            "Queries/s": markdown.format_metric(trial, "qps", ",.0f"),
        }
        for workload in ("l1", "bit", "sparsevec")
        for case, trial in find_trials(cases, workload)
    ]
    yield from markdown.format_section("L1, bit and sparsevec on default settings (target recall 0.95)", rows)
