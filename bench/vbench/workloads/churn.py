"""The churn workload: replace every row of the table several times, then compare the index with a rebuilt one."""

from collections.abc import Iterator

import numpy as np

from vbench import Ids
from vbench.datasets import ground_truth
from vbench.datasets.dataset import SEED
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.curves import TARGET_RECALLS, CurvePoint, get_reachable_recall, interpolate_at
from vbench.measure.ef_sweep import sweep_ef
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import column_types, database, indexes
from vbench.systems.database import Database
from vbench.systems.indexes import Index

REPLACEMENT_COUNT = 5
BATCHES_PER_REPLACEMENT = 5


def generate_batches(table_rows: int, set_rows: int) -> Iterator[tuple[Ids, Ids]]:
    """Yield (ids to delete, ids to insert) for a table that starts with the first `table_rows` rows of the set.

    Deleted ids go to the end of the queue of absent ids, so a vector is reinserted only after all the others.
    """
    rng = np.random.default_rng(SEED)
    present, absent = np.split(np.arange(set_rows), [table_rows])
    for _ in range(REPLACEMENT_COUNT):
        inserted_batches = []
        for deleted in np.array_split(rng.permutation(present), BATCHES_PER_REPLACEMENT):
            inserted, absent = np.split(np.concatenate([absent, deleted]), [len(deleted)])
            inserted_batches.append(inserted)
            yield deleted, inserted
        present = np.concatenate(inserted_batches)


def _measure_curve(db: Database, index: Index, truth: GroundTruth) -> list[CurvePoint]:
    with indexes.open_search(db, index, truth.data, force_index=True) as search:
        sweep_ef([search], truth, passes=1, targets=TARGET_RECALLS[:1])
    return search.entry.curve


def _run_trial(context: WorkloadContext, db: Database, index: Index) -> Trial:
    batches = list(generate_batches(index.entry.row_count, len(context.data.rows)))
    final_ids = np.concatenate([inserted for _, inserted in batches[-BATCHES_PER_REPLACEMENT:]])
    truth = ground_truth.load_or_compute(context.data, context.metric, live_ids=final_ids)
    for batch_number, (deleted, inserted) in enumerate(batches, 1):
        with log_duration(f"{index.system}: batch {batch_number} of {len(batches)}"):
            db.delete_rows(index.table, deleted)
            indexes.time_vacuum(db, index)
            db.copy_from(
                index.table, column_types.generate_copy_data(index.column_type, inserted, context.data.rows[inserted])
            )
    metrics: dict[str, float] = {
        "inserted": REPLACEMENT_COUNT * len(final_ids),
        "lost_rows": indexes.count_lost_rows(db, index),
    }

    churned = _measure_curve(db, index, truth), db.get_relation_size(index.name)
    indexes.time_reindex(db, index)
    rebuilt = _measure_curve(db, index, truth), db.get_relation_size(index.name)
    recall = get_reachable_recall(TARGET_RECALLS[0], churned[0], rebuilt[0])
    for prefix, (curve, size) in (("", churned), ("rebuilt_", rebuilt)):
        point = interpolate_at(curve, recall)
        assert point.buffers is not None
        metrics |= {f"{prefix}buffers": point.buffers, f"{prefix}recall": point.recall, f"{prefix}size": size}
    return context.make_trial(index, "churn", metrics)


def run_workload(context: WorkloadContext) -> Case:
    config, initial_data = context.config, context.data.take_rows(context.config.churn_rows)
    trials = []
    for name in config.vsearch_methods:
        with (
            database.create_temporary_database(config.extensions) as db,
            indexes.build_index(
                db, initial_data, context.metric, name, DEFAULT_COLUMN_TYPE, config.get_index_options(name)
            ) as index,
        ):
            trials.append(_run_trial(context, db, index))
    return context.make_case("churn", trials, row_count=len(initial_data.rows))
