"""The tolerances for automatic tuning, its forecasts and live feedback, applied to a trial's metrics."""

import math
from collections.abc import Mapping

MAX_COST_RATIO = 1.4
MAX_FORECAST_EF_ERROR = 0.25
MAX_FORECAST_SHORTFALL = 0.01
MAX_LIVE_SHORTFALL = 0.01
MAX_LIVE_COST_RATIO = 1.25
MAX_STATISTICS_ERROR = 0.015
MAX_SAMPLING_SHARE = 0.05
# The minimum recall of the first queries after a reset, by target.
MIN_FIRST_RECALLS = {0.95: 0.85}
# Keeps a value that equals its limit from exceeding it through rounding.
EPSILON = 1e-9

Metrics = Mapping[str, float]


def _list_violations(checks: Mapping[str, bool]) -> list[str]:
    return [name for name, is_violated in checks.items() if is_violated]


def compute_shortfall(metrics: Metrics) -> float:
    """Return the target recall minus the measured recall."""
    return metrics["target"] - metrics["recall"]


def compute_cost_ratio(metrics: Metrics) -> float | None:
    """Return buffers accessed relative to the best fixed ef.

    Return None if no ef reaches the target, or if the best ef is the minimum, k, which may exceed what the target
    needs.
    """
    return metrics["buffers"] / metrics["best_buffers"] if metrics.get("best_ef", 0) > metrics["k"] else None


def find_tuning_violations(metrics: Metrics) -> list[str]:
    max_shortfall = 0.005 if metrics["target"] >= 0.99 else 0.01
    checks = {
        "recall": compute_shortfall(metrics) > max_shortfall + EPSILON,
        "cost": (compute_cost_ratio(metrics) or 0) > MAX_COST_RATIO,
    }
    return _list_violations(checks)


def find_forecast_violations(forecast: Metrics) -> list[str]:
    if not {"ef_search", "best_ef"} <= forecast.keys():
        return ["no ef"]
    checks = {
        "ef": abs(forecast["ef_search"] / forecast["best_ef"] - 1) > MAX_FORECAST_EF_ERROR + EPSILON,
        "recall": compute_shortfall(forecast) > MAX_FORECAST_SHORTFALL + EPSILON,
    }
    return _list_violations(checks)


def _is_below_target(metrics: Metrics, prefix: str = "") -> bool:
    return metrics["target"] - metrics[f"{prefix}recall"] > MAX_LIVE_SHORTFALL + EPSILON


def find_live_violations(metrics: Metrics, prefix: str = "") -> list[str]:
    """Check the metrics whose names start with `prefix`. The first queries have a limit only without a prefix."""
    statistics_error = abs(metrics.get(f"{prefix}stat_recall", math.inf) - metrics[f"{prefix}overall_recall"])
    checks = {
        "first queries": not prefix and metrics["first_recall"] < MIN_FIRST_RECALLS.get(metrics["target"], 0) - EPSILON,
        "recall": _is_below_target(metrics, prefix),
        "statistics": statistics_error > MAX_STATISTICS_ERROR + EPSILON,
        "cost": metrics[f"{prefix}buffers"] > MAX_LIVE_COST_RATIO * metrics.get("best_buffers", math.inf),
    }
    return _list_violations(checks)


def find_sampling_violations(metrics: Metrics) -> list[str]:
    return _list_violations({"time": metrics["sampling_share"] > MAX_SAMPLING_SHARE})


def find_copies_violations(metrics: Metrics) -> list[str]:
    low, high = metrics.get("estimated_recall_low", 1), metrics.get("estimated_recall_high", 0)
    return _list_violations({"recall": _is_below_target(metrics), "interval": not low <= metrics["recall"] <= high})


def find_pages_violations(metrics: Metrics) -> list[str]:
    return _list_violations({"recall": _is_below_target(metrics), "repeated rows": metrics["repeated_rows"] > 0})
