import numpy as np
import pytest
from rendering import render_runs

from vbench import BenchError
from vbench.datasets import ground_truth, time_series
from vbench.datasets.dataset import Dataset
from vbench.measure.results import Case, Trial
from vbench.systems import column_types


def _make_truth(k: int) -> ground_truth.GroundTruth:
    # At distances 3, 4, 2, 3 and 5. Under L2, row 1 would be nearer than row 0.
    rows = np.array([[3, -3], [0, 4], [-2, 1], [1, 3], [5, 0]], np.float32)
    data = Dataset("plane", rows, np.zeros((1, 2), np.float32), rows[:0])
    return ground_truth.GroundTruth.from_neighbors(
        data, "linf", ground_truth.find_nearest(data.rows, data.queries, "linf", k)
    )


@pytest.mark.parametrize(
    ("ids", "wrong_results"),
    [([2, 0, 3], 0), ([2, 3, 0], 0), ([0, 2, 3], 1), ([2, 3, 1], 1), ([2, 3, 3], 1), ([2, 3, -1], 1)],
)
def test_result_may_differ_only_in_order_of_ties(ids: list[int], wrong_results: int) -> None:
    assert _make_truth(3).count_wrong_results(np.array([ids])) == wrong_results


def test_approximation_ratios_use_exact_distances() -> None:
    assert [_make_truth(1).compute_approximation_ratios(np.array([row]))[0] for row in range(5)] == [
        1.5,
        2,
        1,
        1.5,
        2.5,
    ]
    with pytest.raises(BenchError, match="no row"):
        _make_truth(1).compute_approximation_ratios(np.array([-1]))


def test_windows_are_even_and_stay_within_a_recording() -> None:
    recordings = [np.arange(5, dtype=np.float32), np.arange(10, 14, dtype=np.float32)]
    assert time_series.extract_windows(recordings, 3, 3).tolist() == [[0, 1, 2], [2, 3, 4], [11, 12, 13]]


def test_generators_have_the_moments_of_their_definitions() -> None:
    walk, smooth, spikes, counts = (
        time_series.generate_series(source, 500, 1000)
        for source in (
            time_series.make_walk_sampler,
            time_series.make_smooth_sampler,
            time_series.make_spikes_sampler,
            time_series.make_counts_sampler,
        )
    )
    assert np.diff(walk).std() == pytest.approx(1, rel=0.01)
    # The sum of 1 / f^2 up to 32, and the noise.
    assert smooth.var() == pytest.approx(1.614 + 0.0025, rel=0.1)
    # A step of the template, the noise twice, and two edges for each of 3 spikes with a mean square of e^1.5.
    assert np.diff(spikes).var() == pytest.approx(0.016 + 0.02 + 6 * 4.482 / 1000, rel=0.05)
    # e^7.125 tokens, of which half are not remapped, and 1 / H(1000) of those are the most frequent token.
    assert counts.sum(axis=1).mean() == pytest.approx(1243, rel=0.07)
    assert counts[:, 0].sum() / counts.sum() == pytest.approx(0.5 / 7.485, rel=0.05)


def test_rows_larger_than_a_copy_block_are_not_split(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(column_types, "COPY_BLOCK_VALUES", 2)
    blocks = list(column_types.generate_copy_data("real[]", np.arange(2), np.ones((2, 3), np.float32)))
    assert [len(block) for block in blocks] == [19, 18 + 20 + 24, 18 + 20 + 24, 2]


def test_build_table_shows_time_per_row_and_kernel_ratio() -> None:
    def make_trial(rows: int, seconds: float) -> Trial:
        metrics = {"rows": rows, "build_seconds": seconds, "kernel_seconds": rows / 1000, "wrong_results": 1}
        return Trial("linf_subset", "", metrics | {"build_memory": 2**25, "size": 2**20})

    case = Case(
        "walk", "linf", 20_000, 9, 5, workload="linf-build", trials=[make_trial(2000, 4), make_trial(20_000, 50)]
    )
    text = render_runs([case])
    assert "20,000 | 50.00 | 2.500 (1.25x) | 20.00 | 2.50x | 32.0 | 1.0 | 4 of 5" in text
