"""The tables of automatic tuning and the scaling functions, with their limits and the paper's values."""

from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean

from vbench import K
from vbench.measure import lid, tolerances
from vbench.measure.results import Case, CaseTrials, Trial, find_trials
from vbench.report import markdown
from vbench.report.markdown import ABSENT, TableRow, format_factor, format_metric, format_ratio, make_label_columns
from vbench.systems.column_types import OPERATORS
from vbench.workloads import estimates, forecast, functions, paper, reports


def _format_summary(trials: Sequence[Trial]) -> TableRow:
    configurations = [trial.metrics for trial in trials]
    costs = [cost for metrics in configurations if (cost := tolerances.compute_cost_ratio(metrics))]
    violating_count = sum(bool(tolerances.find_tuning_violations(metrics)) for metrics in configurations)
    return {
        "Variant": trials[0].variant,
        "Autovacuums": format_metric(trials[-1], "autovacuum_count", ".0f"),
        "Worst shortfall": f"{max(map(tolerances.compute_shortfall, configurations)):+.4f}",
        "Worst cost": format_factor(max(costs, default=None)),
        "Mean cost (configurations)": f"{format_factor(geometric_mean(costs))} ({len(costs)})" if costs else ABSENT,
        "Outside limits": f"{violating_count} of {len(configurations)}",
    }


def _format_summary_rows(case_trials: CaseTrials) -> Iterator[TableRow]:
    groups: dict[tuple[str, str, str], CaseTrials] = {}
    for case, trial in case_trials:
        groups.setdefault((case.title, trial.system, trial.variant), []).append((case, trial))
    for group in groups.values():
        yield make_label_columns(*group[0]) | _format_summary([trial for _, trial in group])


def _format_configuration_row(trial: Trial) -> TableRow:
    return {
        "Variant": trial.variant,
        "Rows": format_metric(trial, "rows", ",.0f"),
        "k": format_metric(trial, "k", ".0f"),
        "Target": format_metric(trial, "target", "g"),
        "Recall": format_metric(trial, "recall", ".4f"),
        "Buffers": format_metric(trial, "buffers", ",.1f"),
        "Best ef": format_metric(trial, "best_ef", ".0f"),
        "Its buffers": format_metric(trial, "best_buffers", ",.1f"),
        "Cost": format_factor(tolerances.compute_cost_ratio(trial.metrics)),
        "Violations": ", ".join(tolerances.find_tuning_violations(trial.metrics)),
    }


def _format_forecast_row(trial: Trial) -> TableRow:
    return {
        "Target": format_metric(trial, "target", "g"),
        "Forecast ef": format_metric(trial, "ef_search", ".0f"),
        "Interval": markdown.format_interval(trial, "ef", ".0f"),
        "Minimum ef": format_metric(trial, "best_ef", ".0f"),
        "Ratio (target 0.75x to 1.25x)": format_ratio(trial, trial, "ef_search", "best_ef"),
        "Recall at the forecast": format_metric(trial, "recall", ".4f"),
        "Violations": ", ".join(tolerances.find_forecast_violations(trial.metrics)) or ABSENT,
    }


def _format_recall_row(trial: Trial) -> TableRow:
    metrics = trial.metrics
    is_in_interval = metrics.get("recall_low", 1) <= metrics["reference"] <= metrics.get("recall_high", 0)
    return {
        "Sample of": trial.variant,
        "ef": format_metric(trial, "ef_search", ".0f"),
        "vsearch_recall": format_metric(trial, "recall", ".4f"),
        "Interval": markdown.format_interval(trial, "recall", ".4f"),
        "Reference": format_metric(trial, "reference", ".4f"),
        "In the interval": "yes" if is_in_interval else "no",
    }


def _format_lid_row(case: Case, trial: Trial) -> TableRow:
    metrics = trial.metrics
    error = f"{metrics['lid'] / metrics['reference'] - 1:+.1%}" if "lid" in metrics else ABSENT
    return {
        "Set": case.title,
        "vsearch_lid": format_metric(trial, "lid", ".2f"),
        "NumPy": format_metric(trial, "reference", ".2f"),
        "Difference (target 3% or less)": error,
        "Its standard error": f"{metrics['error'] / metrics['reference']:.1%}" if "error" in metrics else ABSENT,
        f"With a sample of {lid.SAMPLE_SIZE:,}": format_metric(trial, "larger_lid", ".2f"),
    }


def _format_reports_row(trial: Trial) -> TableRow:
    return {
        "Column": trial.variant,
        "vsearch_recall, s": format_metric(trial, "recall", ",.2f"),
        f"{reports.RECALL_QUERIES} top-{K} in SQL": format_metric(trial, "recall_sql", ",.1f"),
        "Speed (target 20x)": format_ratio(trial, trial, "recall_sql", "recall"),
        "vsearch_lid, s": format_metric(trial, "lid", ",.2f"),
        f"{reports.LID_QUERIES} top-{lid.NEIGHBOR_COUNT} in SQL": format_metric(trial, "lid_sql", ",.1f"),
        "Its speed (target 20x)": format_ratio(trial, trial, "lid_sql", "lid"),
        "Report, s (target 60)": format_metric(trial, "report", ",.1f"),
    }


def _format_function_row(trial: Trial) -> TableRow:
    return {
        "Rows": format_metric(trial, "rows", ",.0f"),
        "Call": trial.variant,
        "ms": markdown.format_milliseconds(trial, "seconds"),
    }


def _format_operator_row(case: Case, trial: Trial) -> TableRow:
    return {
        "Set": case.title,
        "Rows": format_metric(trial, "rows", ",.0f"),
        "Operator": trial.variant,
        f"On {functions.ARRAY_TYPE}, ms": markdown.format_milliseconds(trial, functions.ARRAY_TYPE),
        f"On {functions.VECTOR_TYPE}, ms": markdown.format_milliseconds(trial, functions.VECTOR_TYPE),
        "Speed": format_ratio(trial, trial, functions.VECTOR_TYPE, functions.ARRAY_TYPE),
    }


def _format_fit_row(trial: Trial) -> TableRow:
    published = paper.PUBLISHED[trial.system]
    return {
        "Recall": format_metric(trial, "recall", "g"),
        "c": format_metric(trial, "c", ".3f"),
        "Interval": markdown.format_interval(trial, "c", ".3f"),
        "Paper's Eq. 2": f"{paper.compute_exponent(published, trial.metrics['recall']):.3f}",
        "beta": format_metric(trial, "beta", ".3f"),
        "Paper's": f"{published['beta']:.3f}",
        "R²": format_metric(trial, "r2", ".4f"),
        "R² of a logarithm": format_metric(trial, "r2_logarithmic", ".4f"),
        "Regime": trial.comment or ABSENT,
    }


def _format_model_rows(case_trials: CaseTrials) -> Iterator[TableRow]:
    for case, measured in case_trials:
        published = Trial(measured.system, measured.variant, paper.PUBLISHED[measured.system])
        for source, trial in (
            (f"{case.dataset}, {measured.metrics['rows']:,.0f} rows", measured),
            ("paper, Rand64", published),
        ):
            fits = ", ".join(f"{name} {value:.3f}" for name, value in trial.metrics.items() if "r2" in name)
            coefficients = {name: format_metric(trial, name, ".3f") for name in paper.COEFFICIENTS}
            yield {"Method": trial.system, "Source": source, **coefficients, "Fits": fits or ABSENT}


def format_sections(cases: list[Case]) -> Iterator[str]:
    def format_rows(format_row: Callable[[Trial], TableRow], case_trials: CaseTrials) -> list[TableRow]:
        return [make_label_columns(case, trial) | format_row(trial) for case, trial in case_trials]

    tuning_trials = find_trials(cases, "growth") + find_trials(cases, "forecast", forecast.BUILT)
    violating = [(case, trial) for case, trial in tuning_trials if tolerances.find_tuning_violations(trial.metrics)]
    operators = find_trials(cases, "functions", *OPERATORS.values())
    calls = [case_trial for case_trial in find_trials(cases, "functions") if case_trial not in operators]
    published_lid = {"Paper's, Rand64 at 1M rows": f"{paper.PUBLISHED_LID}"}
    tables = {
        "Recall with automatic tuning (limits: shortfall 0.01, or 0.005 at 0.99; 1.4x the best ef's buffers)": list(
            _format_summary_rows(tuning_trials)
        ),
        "Configurations outside those limits": format_rows(_format_configuration_row, violating),
        "ef forecast from a tenth of the rows": format_rows(
            _format_forecast_row, find_trials(cases, "forecast", forecast.FORECAST)
        ),
        "Recall by vsearch_recall": format_rows(
            _format_recall_row, find_trials(cases, "estimates", estimates.STORED, estimates.HELD_OUT)
        ),
        "Median LID": [_format_lid_row(*case_trial) for case_trial in find_trials(cases, "estimates", lid.VARIANT)],
        "Time of the measurement functions": format_rows(_format_reports_row, find_trials(cases, "reports")),
        "Time of the other functions": format_rows(_format_function_row, calls),
        "Table scans by each operator (those on vector are pgvector's, except <|>)": [
            _format_operator_row(*case_trial) for case_trial in operators
        ],
        "LID compared with the paper's": [
            _format_lid_row(*case_trial) | published_lid for case_trial in find_trials(cases, "paper", lid.VARIANT)
        ],
        "Exponents compared with the paper's for Rand64": format_rows(
            _format_fit_row, find_trials(cases, "paper", paper.FIT)
        ),
        "Cost model compared with the paper's": list(_format_model_rows(find_trials(cases, "paper", paper.MODEL))),
    }
    for title, table in tables.items():
        yield from markdown.format_section(title, table)
