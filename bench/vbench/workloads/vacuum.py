"""The vacuum workload: VACUUM after deleting random rows, compared with pgvector's VACUUM and with REINDEX."""

import math
from collections.abc import Iterator

import psycopg

from vbench.datasets import ground_truth
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import indexes
from vbench.systems.database import Database
from vbench.systems.indexes import Index

DELETED_PERCENTS = (1, 10, 90)
# pgvector's VACUUM is cancelled after this multiple of vsearch's slowest, which already exceeds the 10x target.
TIMEOUT_FACTOR = 12
RECALL_EF = 40


def _measure_recall(db: Database, index: Index, truth: GroundTruth) -> float:
    with indexes.open_search(db, index, truth.data, force_index=True) as search:
        return truth.compute_recall(search.search(RECALL_EF).ids)


def _measure_vacuum(db: Database, index: Index, truth: GroundTruth, timeout: float | None) -> dict[str, float]:
    with log_duration(f"vacuuming {index.system}"):
        try:
            seconds = indexes.time_vacuum(db, index, timeout)
        except psycopg.errors.QueryCanceled as error:
            if timeout is None or "statement timeout" not in str(error):
                raise
            return {"seconds": timeout, "cancelled": True}
    return {"seconds": seconds, "cancelled": False, "ef": RECALL_EF, "recall": _measure_recall(db, index, truth)}


def _run_trials(context: WorkloadContext, percent: int) -> Iterator[Trial]:
    ids = context.data.shuffle_ids()
    deleted_count = math.ceil(len(ids) * percent / 100)
    truth = ground_truth.load_or_compute(context.data, context.metric, live_ids=ids[deleted_count:])
    vsearch_seconds: list[float] = []
    with context.copy_database() as db:
        for index in context.get_write_indexes():
            db.prewarm(index.table, index.name)
            db.delete_rows(index.table, ids[:deleted_count])
            has_timeout = vsearch_seconds and context.config.limit_vacuum_time and not index.is_vsearch
            metrics = _measure_vacuum(db, index, truth, TIMEOUT_FACTOR * max(vsearch_seconds) if has_timeout else None)
            if index.is_vsearch:
                vsearch_seconds.append(metrics["seconds"])
                metrics["lost_rows"] = indexes.count_lost_rows(db, index)
                metrics["reindex_seconds"] = indexes.time_reindex(db, index)
                metrics["reindex_recall"] = _measure_recall(db, index, truth)
            yield context.make_trial(index, f"{percent}%", metrics)


def run_workload(context: WorkloadContext) -> Case:
    return context.make_case(
        "vacuum", (trial for percent in DELETED_PERCENTS for trial in _run_trials(context, percent))
    )
