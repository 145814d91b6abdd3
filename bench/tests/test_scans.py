import os
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import pytest
from rendering import render_runs

from vbench import Matrix
from vbench.datasets import generators, stream_scenarios
from vbench.datasets.dataset import Dataset
from vbench.datasets.stream_scenarios import Operation, RecallCheck, Stream, Vacuum
from vbench.measure import memory
from vbench.measure.results import Case, Trial


@pytest.mark.parametrize(
    ("make", "published"),
    [
        (generators.generate_dense, 114.4),
        (generators.generate_sparse, 12.3),
        (generators.generate_heavy_tail, 52.6),
        (generators.generate_norm_heavy, 114.4),
    ],
)
def test_generators_give_the_published_head_sizes(make: Callable[[], Matrix], published: float) -> None:
    energy = np.sort(make()[50_000:].astype(np.float64) ** 2)[:, ::-1].cumsum(axis=1)
    heads = np.minimum((energy < 0.9 * energy[:, -1:]).sum(axis=1) + 1, 128)
    assert round(heads.mean(), 1) == published


def _make_stream(name: str) -> Stream:
    rows = np.zeros((50_000, 4), np.float32)
    return stream_scenarios.make_stream(stream_scenarios.SCENARIOS[name], Dataset("zeros", rows, rows[:2], rows[:0]))


def test_the_window_slides_and_the_queries_drift() -> None:
    checks = [event for event in _make_stream("sliding window").events if isinstance(event, RecallCheck)]
    # 5,000 steps contain 1,667 inserts and as many deletes: 13 times 250 changes, and the end.
    assert len(checks) == 14
    assert checks[0].live_ids.tolist() == list(range(125, 50_125))
    assert checks[-1].live_ids.tolist() == list(range(1667, 51_667))
    assert np.linalg.norm(checks[-1].queries, axis=1) == pytest.approx([6, 6], abs=0.01)


def test_checks_and_rows_agree_with_a_replay_of_high_churn() -> None:
    stream, live_ids = _make_stream("high churn"), set(range(50_000))
    for event in stream.events:
        if isinstance(event, RecallCheck):
            assert set(event.live_ids) == live_ids
        elif isinstance(event, Operation):
            if event.old_id is not None:
                live_ids.remove(event.old_id)
            if event.new_id is not None:
                live_ids.add(event.new_id)
                assert (stream.data.rows[event.new_id] == event.vector).all()
    kinds = Counter(event.kind for event in stream.events if isinstance(event, Operation))
    assert kinds == pytest.approx({"query": 8000, "insert": 3000, "replace": 3000, "delete": 6000}, rel=0.05)
    assert sum(isinstance(event, Vacuum) for event in stream.events) == 1


def test_peak_includes_temporary_allocation() -> None:
    with memory.track_peak_usage(os.getpid()) as peak:
        before, deadline = peak.private_bytes, time.monotonic() + 60
        allocation = np.ones(2**23)
        while peak.private_bytes - before <= 2**25 and time.monotonic() < deadline:
            time.sleep(0.001)
        del allocation
    assert peak.private_bytes - before > 2**25


def test_summary_shows_geometric_mean_and_minimum_speedup() -> None:
    def make_case(name: str, faiss: float, sql: float) -> Case:
        metrics = {"seconds": 1, "faiss_seconds": faiss, "sql_seconds": sql, "recall": 0.995, "size": 1, "raw_size": 4}
        return Case(name, "l2", 100, 3, 5, workload="scan", trials=[Trial("etar_scan", "defaults", metrics)])

    text = render_runs([make_case("a", 2, 10), make_case("b", 8, 90)])
    assert "etar_scan | 2 | 0.9950 | 4.00x | 30.00x | 10.00x | 0.250x" in text
