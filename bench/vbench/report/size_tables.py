"""The tables of the cold and large workloads."""

from collections.abc import Iterator

from vbench.datasets.corpora import LATENT_PREFIX
from vbench.measure.results import Case, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow, format_factor, format_mebibytes, format_metric, format_ratio

BUILD_TITLES = {
    "large-parallel": "Builds on one core (target 6x pgvector's speed), and with two processes (1.7x the first's)",
    "large-memory": "Builds with little memory (target 2x the first's time, and 1.2x the setting)",
    "large-rows": "Builds of ten times the rows (target 1.5x the first's time per row)",
}


def format_reads_row(trial: Trial, trials: list[Trial]) -> TableRow:
    base = trial.find_baseline(trials)
    return {
        "shared_buffers": trial.notes["shared_buffers"],
        "Search": trial.notes["search_setting"],
        "Recall": format_metric(trial, "recall", ".3f"),
        "Blocks read": f"{format_metric(trial, 'reads', ',.1f')} (n={trial.metrics['queries']:.0f})",
        "Of the index": format_metric(trial, "index_reads", ",.1f"),
        "To pgvector": f"{trial.metrics['reads'] / base.metrics['reads']:.3f}"
        if base and base.metrics["reads"]
        else ABSENT,
        "Size, MiB": format_mebibytes(trial.metrics["size"]),
    }


def format_build_row(trial: Trial, trials: list[Trial]) -> TableRow:
    metrics, first = trial.metrics, next(other for other in trials if other.system == trial.system)
    slowdown = (metrics["seconds"] / metrics["table_rows"]) / (first.metrics["seconds"] / first.metrics["table_rows"])
    reused = " (reused)" if metrics.get("baseline_reused") else ""
    return {
        "Rows indexed": format_metric(trial, "table_rows", ",.0f"),
        "Processes seen": format_metric(trial, "peak_process_count", ".0f"),
        "Build, s": format_metric(trial, "seconds", ",.1f"),
        "Time per row, to the first": ABSENT
        if trial is first
        else f"{format_factor(slowdown)} (speed {format_factor(1 / slowdown)})",
        "Speed to pgvector on one core": format_ratio(trial, trial, "baseline_seconds", "seconds") + reused,
        "Private memory, MiB": format_mebibytes(metrics["peak_private_bytes"]),
        "To the setting": format_ratio(trial, trial, "peak_private_bytes", "memory_setting"),
        "Dynamic shared, MiB": format_mebibytes(metrics["peak_shared_bytes"]),
        **markdown.make_evaluation_columns(trial),
        "Size, MiB": format_mebibytes(metrics["size"]),
    }


def format_sections(cases: list[Case]) -> Iterator[str]:
    rows = [
        markdown.make_configuration_columns(case, trial) | format_reads_row(trial, case.trials)
        for case, trial in find_trials(cases, "cold")
    ]
    yield from markdown.format_section("Blocks that a query reads into shared buffers (target 0.1 of pgvector's)", rows)
    for workload, title in BUILD_TITLES.items():
        rows = [
            markdown.make_configuration_columns(case, trial) | format_build_row(trial, case.trials)
            for case, trial in find_trials(cases, workload)
        ]
        yield from markdown.format_section(title, rows)
    if any(case.dataset.startswith(LATENT_PREFIX) or case.workload == "interfaces" for case in cases):
        yield f"The sets named {LATENT_PREFIX} are generated, and are not real embeddings."
