"""The growth workload: whether an index created on an empty table maintains its target recall as rows are added."""

from collections.abc import Iterator
from dataclasses import replace

from vbench import Ids
from vbench.datasets import ground_truth
from vbench.datasets.dataset import Dataset
from vbench.measure import recall_targets
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.recall_targets import K_VALUES, RECALL_TARGETS
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import autovacuum, column_types, database, indexes
from vbench.systems.database import Database
from vbench.systems.indexes import Index

# For autovacuum on and off, the seed of the insertion order.
AUTOVACUUM_VARIANTS = {"on": 1, "off": 2}
INITIAL_ROWS = 1000
GROWTH_FACTOR = 4
# Autovacuum sees only committed rows.
ROWS_PER_COMMIT = 1000
# The minimum ef grows roughly as the row count to this power. It affects only the number of probes.
EF_GROWTH_EXPONENT = 0.25


def get_table_sizes(row_count: int) -> list[int]:
    sizes = [min(INITIAL_ROWS, row_count)]
    while sizes[-1] < row_count:
        sizes.append(min(sizes[-1] * GROWTH_FACTOR, row_count))
    return sizes


def _copy_rows(db: Database, index: Index, data: Dataset, ids: Ids) -> None:
    db.copy_from(index.table, column_types.generate_copy_data(index.column_type, ids, data.rows[ids]))


def _load_rows(db: Database, index: Index, data: Dataset, ids: Ids, variant: str) -> None:
    if variant == "off":
        _copy_rows(db, index, data, ids)
        return
    with autovacuum.enable_temporarily(db):
        for start in range(0, len(ids), ROWS_PER_COMMIT):
            _copy_rows(db, index, data, ids[start : start + ROWS_PER_COMMIT])


def _grow_and_measure(context: WorkloadContext, db: Database, index: Index, variant: str) -> Iterator[Trial]:
    data, order = context.data, context.data.shuffle_ids(AUTOVACUUM_VARIANTS[variant])
    last_ef = dict.fromkeys(K_VALUES, 0.0)
    for size in get_table_sizes(len(order)):
        # At the full size, the ground truth does not depend on the insertion order.
        truth = ground_truth.load_or_compute(
            data, context.metric, order[:size] if size < len(order) else None, max(K_VALUES)
        )
        with log_duration(f"{index.system}, autovacuum {variant}: growing to {size:,} rows"):
            _load_rows(db, index, data, order[index.entry.row_count : size], variant)
        ef_growth = (size / max(index.entry.row_count, 1)) ** EF_GROWTH_EXPONENT
        index = replace(index, entry=replace(index.entry, row_count=size))
        state = {"rows": size, **autovacuum.get_run_counts(db, index.table)}
        for k in K_VALUES:
            with recall_targets.open_evaluator(db, index, truth, k) as evaluator:
                evaluator.curve.measure_at(round(last_ef[k] * ef_growth) if last_ef[k] > k else k)
                configurations = [evaluator.measure_configuration(target) for target in RECALL_TARGETS]
            last_ef[k] = configurations[0].get("best_ef", 0)
            yield from (
                context.make_trial(index, f"autovacuum {variant}", state | metrics) for metrics in configurations
            )


def run_workload(context: WorkloadContext) -> Case:
    config, dimensions = context.config, context.data.rows.shape[1]
    trials: list[Trial] = []
    for variant in config.autovacuum:
        for method in config.vsearch_methods:
            with database.create_temporary_database(config.extensions) as db:
                db.execute("SET synchronous_commit = off")
                index = indexes.create_on_empty_table(
                    db, dimensions, context.metric, method, DEFAULT_COLUMN_TYPE, config.get_index_options(method)
                )
                trials += _grow_and_measure(context, db, index, variant)
    return context.make_case("growth", trials)
