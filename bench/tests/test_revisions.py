import os
import time

import numpy as np
import pytest
from rendering import render_runs

from vbench import BenchError, options
from vbench.measure import paired_timing
from vbench.measure.paired_timing import Task
from vbench.measure.results import Case, Trial
from vbench.systems import revision_server


def test_cpu_clock_of_a_pid_equals_process_time() -> None:
    before = time.process_time()
    assert before <= paired_timing.get_cpu_seconds(os.getpid()) <= time.process_time()


@pytest.mark.parametrize(("first_step", "expected_order"), [(0, "onnoon"), (1, "noonno")])
def test_tasks_alternate_and_keep_their_own_times(
    monkeypatch: pytest.MonkeyPatch, first_step: int, expected_order: str
) -> None:
    calls: list[str] = []
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None)
    monkeypatch.setattr(paired_timing, "get_cpu_seconds", lambda pid: pid * calls.count("o" if pid == 2 else "n"))
    tasks = [Task(2, lambda _: calls.append("o")), Task(5, lambda _: calls.append("n"))]
    assert paired_timing.time_alternately(tasks, 3, first_step) == [2, 5]
    assert "".join(calls) == expected_order


def test_ratio_is_unaffected_by_drift_and_an_outlier() -> None:
    pairs = [(old, 1.05 * old) for old in range(1, 15)] + [(1, 9)]
    summary = paired_timing.summarize_pairs(pairs)
    assert [summary[name] for name in ("ratio_low", "ratio", "ratio_high")] == pytest.approx([1.05] * 3)


def test_interval_matches_the_standard_error_of_a_normal_median() -> None:
    ratios = np.random.default_rng(0).normal(1, 0.1, 2500)
    summary = paired_timing.summarize_pairs([(1, ratio) for ratio in ratios])
    assert summary["ratio_high"] - summary["ratio_low"] == pytest.approx(2 * 1.96 * 1.253 * 0.1 / 50, rel=0.3)


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [([1.02] * 6, "yes"), ([1.04] * 6, "no"), ([1, 1.06] * 3, "inconclusive"), ([1] * 5, "too few rounds")],
)
def test_table_compares_the_interval_with_the_limit(ratios: list[float], expected: str) -> None:
    trial = Trial("hnsw_ps", "query", paired_timing.summarize_pairs([(1, ratio) for ratio in ratios]))
    assert f"| {expected} |" in render_runs([Case("set", "l2", 9, 3, 5, workload="revisions", trials=[trial])])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--workloads revisions", "must be used together"),
        ("--revisions a,b", "must be used together"),
        ("--workloads revisions,knn --revisions a,b", "cannot be combined"),
        ("--workloads revisions --revisions a,b --sets sift", "does not accept --sets"),
        ("--workloads revisions --revisions a", "OLD,NEW"),
    ],
)
def test_invalid_arguments(capsys: pytest.CaptureFixture[str], arguments: str, message: str) -> None:
    with pytest.raises(SystemExit):
        options.parse_arguments(arguments.split())
    assert message in capsys.readouterr().err


def test_unknown_revision() -> None:
    with pytest.raises(BenchError, match="'--no-such-revision' is not a commit"):
        revision_server.resolve_revision("--no-such-revision")
