import numpy as np
import pytest
from rendering import render_runs

from vbench.datasets import dataset, ground_truth
from vbench.datasets.file_formats import FileContents
from vbench.measure import results
from vbench.measure.results import Case, Run, Trial
from vbench.workloads import churn

LINE = np.arange(100, dtype=np.float32)[:, None]


@pytest.mark.parametrize("set_rows", [23, 30, 200])
def test_churn_replaces_every_row_in_each_generation(set_rows: int) -> None:
    generations = dict.fromkeys(range(23), -1)
    for batch_number, (deleted, inserted) in enumerate(churn.generate_batches(23, set_rows)):
        generation = batch_number // churn.BATCHES_PER_REPLACEMENT
        assert {generations.pop(row) for row in deleted} == {generation - 1}
        generations |= dict.fromkeys(inserted, generation)
        assert len(generations) == 23
    assert set(generations.values()) == {churn.REPLACEMENT_COUNT - 1}


@pytest.mark.parametrize("contents", [FileContents(LINE), FileContents(LINE[:70], LINE[70:])])
def test_spare_vectors_are_neither_rows_nor_queries(contents: FileContents) -> None:
    data = dataset.split_dataset("line", contents, 50, 10)
    assert sorted(np.vstack([data.rows, data.queries, data.spare_vectors]).flat) == list(range(100))


def test_ground_truth_excludes_deleted_rows() -> None:
    data, ids = dataset.Dataset("line", LINE, LINE[:1], LINE[:0]), np.arange(0, 20, 2)[None]
    assert ground_truth.load_or_compute(data, "l2").compute_recall(ids) == 0.5
    assert ground_truth.load_or_compute(data, "l2", live_ids=np.arange(0, 100, 2)).compute_recall(ids) == 1


def _make_run(workload: str, *trials: Trial) -> Run:
    return Run({}, [Case("a", "l2", 100, 3, 5, workload=workload, trials=list(trials))])


def test_a_cancelled_vacuum_gives_only_a_bound() -> None:
    vsearch = Trial("hnsw_ps", "1%", {"seconds": 2, "cancelled": False, "reindex_seconds": 4})
    pgvector = Trial("pgvector", "1%", {"seconds": 24, "cancelled": True})
    text = render_runs(_make_run("vacuum", vsearch, pgvector).cases)
    assert "hnsw_ps | 1% | 2.00 | more than 12.00x | 4.00 | 0.50x" in text
    assert "pgvector | 1% | more than 24.00 | - | - | -" in text


def test_a_later_run_replaces_only_the_workloads_that_it_repeats() -> None:
    runs = [_make_run("vacuum"), _make_run("insert"), _make_run("vacuum", Trial("hnsw_ps", "1%", {}))]
    assert results.remove_superseded_cases(runs) == runs[1:]
