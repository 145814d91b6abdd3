import subprocess
import sys

import numpy as np
import pytest
from rendering import render_runs

from vbench import BenchError, options
from vbench.datasets import generators, ground_truth
from vbench.measure import memory
from vbench.measure.context import RunConfig
from vbench.measure.curves import CurvePoint
from vbench.measure.results import Case, IndexResult, Trial
from vbench.systems import column_types
from vbench.workloads import interfaces

EVALUATION = dict.fromkeys(("rows", "expected_rows", "recall", "recall_error", "queries"), 1.0)
# Keeps 64 MiB allocated until its standard input closes.
ALLOCATOR_SCRIPT = "import sys; data = b'x' * 2**26; print(flush=True); sys.stdin.read()"


def _start_allocator(title: str) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        [sys.executable, "-c", ALLOCATOR_SCRIPT, title], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert process.stdout and process.stdout.readline()
    return process


def test_memory_is_summed_over_the_leader_and_only_its_workers() -> None:
    with (
        _start_allocator("leader") as leader,
        _start_allocator(f"parallel worker for PID {leader.pid}"),
        _start_allocator(f"parallel worker for PID {leader.pid}0"),
        memory.track_peak_usage(leader.pid) as peak,
    ):
        assert peak.process_count == 2 and 2 * 2**26 < peak.private_bytes < 3 * 2**26


def test_latent_vectors_have_the_intrinsic_dimension_of_embeddings() -> None:
    vectors = generators.generate_latent(10_000, 128)
    rows, queries = vectors[:10_000], vectors[-50:]
    distances = np.sqrt(np.sort(2 - 2 * queries @ rows.T)[:, :100])
    assert 15 < np.median(-1 / np.log(distances[:, :-1] / distances[:, -1:]).mean(axis=1)) < 30
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)


def test_linf_ground_truth_spans_blocks() -> None:
    vectors = np.random.default_rng(0).standard_normal((3005, 40)).astype(np.float32)
    rows, queries = vectors[5:], vectors[:5]
    expected = np.abs(rows - queries[:, None]).max(axis=2).argsort()[:, :10]
    assert (np.sort(ground_truth.find_nearest(rows, queries, "linf")) == np.sort(expected)).all()


def test_text_parameters_all_end_in_a_zero_byte() -> None:
    vectors = np.array([[1, 0.1], [-2.5, 0.25]], np.float32)
    assert list(map(bytes, column_types.encode_text("real[]", vectors))) == [b"{1.0,0.1}\0\0\0", b"{-2.5,0.25}\0"]


def test_configurations_are_selected_by_patterns() -> None:
    def select(patterns: str) -> list[str]:
        config = RunConfig(
            [], (), [], "", 1, 1, True, [], 1, 1, options.parse_arguments(["--cells", patterns]).cells, 1
        )
        return config.select_configurations(
            configuration.name for configuration in interfaces.list_configurations("cosine")
        )

    assert select("*/ip/real/*,large/*/k1000/*") == ["large/cosine/vector/k1000/binary", "modest/ip/real/k10/binary"]
    with pytest.raises(BenchError, match="matches none of"):
        select("huge/*")


def test_the_worst_interface_comes_first() -> None:
    def make_trial(configuration: str, seconds: float) -> Trial:
        metrics = {"vsearch_seconds": seconds, "iterative_seconds": 6, "vsearch_queries": 1, "iterative_queries": 1}
        return Trial("hnsw_ps", configuration, EVALUATION | metrics, notes={"violations": ""})

    text = render_runs(
        [Case("set", "l2", 9, 3, 5, workload="interfaces", trials=[make_trial("fast", 1), make_trial("slow", 3)])]
    )
    assert 0 < text.index("slow | 2.00x") < text.index("fast | 6.00x")


def test_build_time_per_row_is_compared_within_each_method() -> None:
    def make_trial(method: str, rows: int, seconds: float) -> Trial:
        metrics = {
            "table_rows": rows,
            "seconds": seconds,
            "peak_private_bytes": 3,
            "memory_setting": 2,
            "peak_shared_bytes": 0,
        }
        return Trial(method, "default", EVALUATION | metrics | {"size": 1}, notes={"violations": ""})

    trials = [make_trial("hnsw_ps", 10, 7), make_trial("vamana_ps", 10, 2), make_trial("vamana_ps", 100, 25)]
    text = render_runs([Case("set", "l2", 100, 3, 5, workload="large-rows", trials=trials)])
    assert "| 25.0 | 1.25x (speed 0.80x) | - | 0.0 | 1.50x |" in text


def test_means_span_runs_and_separate_small_sets() -> None:
    def make_case(name: str, rows: int, baseline: float, library: float) -> Case:
        systems = [("hnsw_ps", "vector", 1), ("pgvector", "vector", baseline), ("hnswlib", None, library)]
        entries = [
            IndexResult(system, column_type, rows, time, curve=[CurvePoint(10, 1, [time])])
            for system, column_type, time in systems
        ]
        return Case(name, "l2", rows, 3, 5, entries)

    text = render_runs(
        [make_case("a", 200_000, 4, 0.5), make_case("small", 60_000, 3, 1)], [make_case("b", 500_000, 25, 8)]
    )
    pgvector, library = "10.00x of 2 (min 4.00x, a l2)", "2.00x of 2 (min 0.50x, a l2)"
    assert f"| a, b | hnsw_ps vector | {pgvector} | {pgvector} | {library} | {library} | 10.00x |" in text
    assert "| small | hnsw_ps vector | 3.00x of 1" in text
