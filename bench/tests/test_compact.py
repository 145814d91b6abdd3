import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import numpy as np
import pytest
from rendering import render_runs

from vbench import BenchError, Ids, K, options
from vbench.datasets import dataset, filter_labels, ground_truth
from vbench.datasets.dataset import Dataset
from vbench.measure import equal_recall
from vbench.measure.context import RunConfig
from vbench.measure.curves import CurvePoint
from vbench.measure.ef_sweep import MAX_BRACKET_RATIO
from vbench.measure.equal_recall import Comparison, SystemSearch
from vbench.measure.min_ef import RecallCurve
from vbench.measure.results import Case, IndexResult, Trial
from vbench.systems import feedback, reference_libraries, revision_server
from vbench.systems.client import Client
from vbench.systems.indexes import Index
from vbench.workloads import compact

INDEX = Index("i", "t", "vector", "cosine", IndexResult("hnsw_ps", "vector", 0, 0))


def _make_search(
    system: str, miss_scale: float, max_ef: int = 10_000, default_ef: int = 0, calls: list[str] | None = None
) -> SystemSearch:
    """Return a system whose miss rate is miss_scale / ef, and whose cost is ef."""

    def measure_cost(point: CurvePoint) -> float:
        if calls is not None:
            calls.append(f"{system} {point.ef}")
        return point.ef or default_ef

    curve = RecallCurve(lambda ef: CurvePoint(ef, 1 - miss_scale / ef, [1]), K, max_ef, precision=MAX_BRACKET_RATIO)
    default_point = CurvePoint(0, 1 - miss_scale / default_ef, [1]) if default_ef else None
    return SystemSearch(system, curve, measure_cost, default_point)


def _compare(subject: SystemSearch, baseline: SystemSearch, pass_count: int = 1) -> dict[str, Comparison]:
    return {c.name: c for c in equal_recall.compare_systems(subject, [baseline], (0.95, 0.99), pass_count)}


def _get_values(comparison: Comparison) -> list[float]:
    assert comparison.baseline
    return [comparison.subject.cost, comparison.baseline.cost, comparison.subject.recall, comparison.baseline.recall]


def test_costs_are_interpolated_at_each_target() -> None:
    comparisons = _compare(_make_search("new", 1.3), _make_search("old", 4.1))
    assert list(comparisons) == ["0.95", "0.99"]
    assert _get_values(comparisons["0.95"]) == pytest.approx([26, 82, 0.95, 0.95], rel=0.01)
    assert _get_values(comparisons["0.99"]) == pytest.approx([130, 410, 0.99, 0.99], rel=0.01)


def test_recall_is_matched_if_the_lowest_ef_exceeds_the_target() -> None:
    comparisons = _compare(_make_search("new", 0.2), _make_search("old", 2))
    assert _get_values(comparisons["0.95"]) == pytest.approx([10, 40, 0.98, 0.95], rel=0.01)
    assert _get_values(comparisons["matched"]) == pytest.approx([10, 100, 0.98, 0.98], rel=0.01)


def test_unreachable_target_is_lowered_for_both_systems() -> None:
    comparisons = _compare(_make_search("new", 1), _make_search("old", 20, max_ef=1000))
    assert _get_values(comparisons["0.99"]) == pytest.approx([50, 1000, 0.98, 0.98], rel=0.01)


def test_baseline_is_tuned_to_the_recall_of_the_defaults() -> None:
    comparisons = _compare(_make_search("new", 1, default_ef=25), _make_search("old", 3, default_ef=30))
    assert _get_values(comparisons["defaults"]) == pytest.approx([25, 75, 0.96, 0.96], rel=0.01)
    assert _get_values(comparisons["both defaults"]) == pytest.approx([25, 30, 0.96, 0.9])


def test_each_pass_measures_every_point_of_both_systems_once() -> None:
    calls: list[str] = []
    _compare(_make_search("new", 0.2, calls=calls), _make_search("old", 2, calls=calls), pass_count=3)
    distinct_calls = list(dict.fromkeys(calls))
    assert calls == 3 * distinct_calls and {call.split()[0] for call in calls} == {"new", "old"}


def _select_parts(set_name: str, *arguments: str) -> dict[str, list[str]]:
    args = options.parse_arguments(list(arguments))
    config = RunConfig(args.systems, ("hnsw_ps",), [], args.index_options or "", 1, 1, True, [], 1, 1, args.cells, 1)
    return compact.select_parts(set_name, config)


def test_cells_select_parts_by_set_and_index() -> None:
    cells = ("--cells", "docs/bits4/k10/*,*/default/size,*/insert")
    assert _select_parts("docs", *cells) == {"default": ["size"], "bits4": ["k10/id", "k10/distance"]}
    assert _select_parts("minilm", *cells) == {"default": ["size", "insert"]}
    assert _select_parts("docs", "--cells", "*/size", "--index-options", "bits=8") == {"default": ["size"]}
    with pytest.raises(BenchError, match="--cells matches none"):
        _select_parts("docs", "--cells", "*/cold/*", "--systems", "vsearch,pgvector")


def test_default_index_takes_over_the_parts_of_its_bits() -> None:
    parts = {"default": ["size"], "bits4": ["size"], "bits8": ["size", "lateral/id"]}
    assert compact.merge_default_parts(parts, "bits8") == {"default": ["size", "lateral/id"], "bits4": ["size"]}
    assert compact.merge_default_parts(parts, "bits16") == parts


def test_compact_runs_only_on_request() -> None:
    assert compact.NAME not in options.parse_arguments([]).workloads


def test_query_selects_the_distance() -> None:
    assert INDEX.make_query(5, "a = $2", select=compact.SELECT_LISTS["distance"]) == (
        "SELECT id, embedding <=> $1::vector FROM t WHERE a = $2 ORDER BY embedding <=> $1::vector LIMIT 5"
    )


def _make_data(dimensions: int) -> Dataset:
    vectors = np.random.default_rng(0).lognormal(size=(320, dimensions)).astype(np.float32)
    return Dataset("set", vectors[:300], vectors[300:], vectors[:0])


def test_random_label_equals_that_of_the_filters_workload() -> None:
    ((name, groups),) = filter_labels.add_random_label(_make_data(4), "10%").labels.items()
    assert np.bincount(groups).tolist() == [30] * 10
    assert (groups == filter_labels.add_labels(_make_data(4), "l2").labels[name]).all()


@pytest.mark.parametrize(("metric", "dimensions"), [("cosine", 96), ("l2", 8)])
def test_symphonyqg_finds_the_neighbors_and_is_reused(tmp_path: Path, metric: str, dimensions: int) -> None:
    data, path = _make_data(dimensions), tmp_path / "index"
    ids = reference_libraries.load_or_build_symphonyqg(data.rows, metric, path)(data.queries, 300)
    assert ground_truth.load_or_compute(data, metric).compute_recall(ids) > 0.98
    assert (reference_libraries.load_or_build_symphonyqg(data.rows[:0], metric, path)(data.queries, 300) == ids).all()


def test_grown_set_does_not_use_the_cache_entry_of_the_smaller_one(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(dataset, "_make_corpus", lambda _: np.zeros((100_001, 1), np.float32))
    (directory := Path(os.environ["VSEARCH_CACHE"], "data")).mkdir()
    np.save(directory / "latent1536.npy", np.zeros((11_000, 1), np.float32))
    assert len(dataset.open_dataset("latent1536").vectors) == 100_000


class _LearningSession:
    """A client of an index that samples each of its first `learning_count` queries."""

    query_count = 30

    def __init__(self, learning_count: float) -> None:
        self.learning_count, self.run_count = learning_count, 0

    def run_queries(self, count: int, time_budget: float, start: int) -> tuple[Ids, float, bool]:
        assert start == self.run_count % self.query_count
        ids = np.zeros((min(count, self.query_count - start), K), np.int64)
        self.run_count += len(ids)
        return ids, 0, False


@pytest.mark.parametrize(("learning_count", "expected_count"), [(0, 16), (100, 120), (math.inf, 1006)])
def test_warmup_ends_when_sampling_does(
    monkeypatch: pytest.MonkeyPatch, learning_count: float, expected_count: int
) -> None:
    session = _LearningSession(learning_count)
    monkeypatch.setattr(
        feedback, "get_statistics", lambda *_: {"sampled_queries": min(session.run_count, learning_count)}
    )
    feedback.run_until_converged(cast(Client, session), INDEX)
    assert session.run_count == expected_count


def test_context_manager_enters_and_exits_on_its_server() -> None:
    hosts = []

    @contextmanager
    def record_hosts() -> Iterator[None]:
        hosts.append(os.environ.get("PGHOST"))
        try:
            yield
        finally:
            hosts.append(os.environ.get("PGHOST"))

    with pytest.raises(KeyError), revision_server.enter_on_server({"PGHOST": "other"}, record_hosts()):
        assert os.environ.get("PGHOST") != "other"
        raise KeyError
    assert hosts == ["other", "other"]


def _make_trial(part: str, baseline: str, cost: float, baseline_cost: float, target: str = "") -> Trial:
    metrics, notes = {"cost": cost, "baseline_cost": baseline_cost}, {"baseline": baseline}
    if target:
        metrics |= {"recall": 0.96, "ef": 10, "baseline_recall": 0.95, "baseline_ef": 40}
        notes |= {"target": target, "violations": ""}
    return Trial("hnsw_ps", part, metrics, "bits=4", notes=notes)


def test_tables_show_each_ratio_in_the_direction_of_its_target() -> None:
    trials = [
        _make_trial("size", "pgvector vector", 800, 2000),
        _make_trial("k10/distance", "pgvector", 1e-4, 9e-4, "0.95"),
        _make_trial("k10/distance", "pgvector", 1e-4, 20e-4, "0.99"),
        _make_trial("lateral/id", "symphonyqg", 39e-6, 30e-6, "0.95"),
        _make_trial("k100/distance", "release", 2e-4, 4e-4, "0.95"),
        _make_trial("k1/id", "release", 1e-4, 0.9e-4, "0.95"),
        _make_trial("cold/distance", "release", 60, 40, "0.95"),
        _make_trial("build", "release", 4, 5),
    ]
    text = render_runs([Case("set", "cosine", 9, 3, 5, workload="compact", trials=trials)])
    assert "(bits=4) | 0.40x | - | 9.00x | - | 1.30x | 2.00x | - | 1.50x | 1.25x | 0.90x (k1/id) |" in text
    assert "pgvector | 0.99 | 20.00x | 100 (recall 0.960, ef 10) | 2,000 (recall 0.950, ef 40) | - |" in text
