"""The stream workload: queries mixed with inserts, replacements and deletes, with periodic recall checks."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

import numpy as np

from vbench import Ids, K
from vbench.datasets import ground_truth, stream_scenarios
from vbench.datasets.stream_scenarios import (
    DELETE,
    INSERT,
    KINDS,
    QUERY,
    REPLACE,
    SCENARIOS,
    Operation,
    RecallCheck,
    Stream,
)
from vbench.measure import min_ef
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.curves import TARGET_RECALLS, CurvePoint
from vbench.measure.results import BASELINE, Case, Trial
from vbench.progress import log_duration
from vbench.systems import column_types, indexes
from vbench.systems.database import Database
from vbench.systems.indexes import METHODS, Index

SETS = tuple(dict.fromkeys(scenario.source.initial_set for scenario in SCENARIOS.values()))
VACUUM = "vacuum"
WARMUP_QUERIES = 10
# The metric name of a recall check is this prefix followed by the step number.
RECALL_PREFIX = "recall_after_"


def _make_statements(index: Index) -> dict[str, str]:
    """Return the SQL of each operation kind. The parameters are vector, new_id and old_id, where present."""
    table, vector = index.table, f"$1::{index.column_type}"
    return {
        QUERY: index.make_query(K),
        INSERT: f"INSERT INTO {table} (embedding, id) VALUES ({vector}, $2::bigint)",
        REPLACE: f"UPDATE {table} SET embedding = {vector}, id = $2::bigint WHERE id = $3::bigint",
        DELETE: f"DELETE FROM {table} WHERE id = $1::bigint",
    }


def _time_operation(db: Database, index: Index, operation: Operation) -> float:
    vector = (
        [] if operation.vector is None else [column_types.encode_binary(index.column_type, operation.vector).tobytes()]
    )
    ids = [struct.pack(">q", row) for row in (operation.new_id, operation.old_id) if row is not None]
    return db.time_prepared(f"stream_{operation.kind}", vector + ids)


def _prepare_session(db: Database, index: Index, stream: Stream, ef: int | None) -> None:
    db.reconnect()
    db.prewarm(index.table, index.name, db.create_id_index(index.table))
    db.execute("SET enable_seqscan = off")
    if ef:
        db.execute(f"SET {METHODS[index.system].ef_setting} = {ef}")
    for kind, statement in _make_statements(index).items():
        db.prepare_statement(f"stream_{kind}", statement)
    for query in stream.data.queries[:WARMUP_QUERIES]:
        _time_operation(db, index, Operation(QUERY, query[None]))
    db.execute("CHECKPOINT")


def _measure_recall(
    db: Database, index: Index, stream: Stream, check: RecallCheck, ef: int | None, query_indexes: Ids
) -> float:
    """Return the recall of the queries of `check` at `query_indexes`."""
    truth = ground_truth.load_or_compute(
        replace(stream.data, queries=check.queries), index.metric, live_ids=check.live_ids
    )
    sampled_data = replace(stream.data, queries=check.queries[query_indexes])
    with indexes.open_search(db, index, sampled_data, force_index=True) as search:
        result = search.search(ef) if ef else search.search_with_defaults()
    sampled_truth = ground_truth.GroundTruth.from_neighbors(sampled_data, index.metric, truth.neighbors[query_indexes])
    return sampled_truth.compute_recall(result.ids)


def _replay_stream(
    db: Database, index: Index, stream: Stream, ef: int | None = None, sample_interval: int = 1
) -> dict[str, float]:
    """Run `stream` and return its metrics.

    Without `ef`, the index uses its defaults. One query in `sample_interval` is run, and the query time is scaled
    accordingly.
    """
    _prepare_session(db, index, stream, ef)
    seconds = dict.fromkeys((*KINDS, VACUUM), 0.0)
    recalls: dict[str, float] = {}
    query_count = 0
    for event in stream.events:
        if isinstance(event, Operation):
            if event.kind != QUERY or query_count % sample_interval == 0:
                seconds[event.kind] += _time_operation(db, index, event)
            query_count += event.kind == QUERY
        elif isinstance(event, RecallCheck):
            query_indexes = np.roll(np.arange(len(event.queries)), len(recalls))[::sample_interval]
            recalls[f"{RECALL_PREFIX}{event.step}"] = _measure_recall(db, index, stream, event, ef, query_indexes)
        else:
            with log_duration(f"vacuuming {index.system}"):
                seconds[VACUUM] += indexes.time_vacuum(db, index)
    seconds[QUERY] *= query_count / max(math.ceil(query_count / sample_interval), 1)
    total = sum(seconds.values())
    summary = {"seconds": total, "seconds_without_vacuum": total - seconds[VACUUM], "recall": mean(recalls.values())}
    return summary | seconds | {"sample": sample_interval} | recalls


def _make_baseline_curve(context: WorkloadContext) -> min_ef.RecallCurve:
    """Return pgvector's recall curve on the initial table."""

    def measure(ef: int) -> CurvePoint:
        with indexes.open_search(
            context.db, context.get_index(BASELINE, DEFAULT_COLUMN_TYPE), context.data, force_index=True
        ) as search:
            return search.search(ef).to_point(ef, ground_truth.load_or_compute(context.data, context.metric))

    return min_ef.RecallCurve(measure, K, METHODS[BASELINE].max_ef)


def _tune_baseline(curve: min_ef.RecallCurve, recall: float) -> tuple[CurvePoint, str]:
    """Return the point of the minimum ef that reaches `recall`, and a comment.

    If none does, return the minimum ef with the highest recall, and say so in the comment.
    """
    with log_duration(f"tuning {BASELINE} to recall {recall:.4f}"):
        if point := curve.find_min_ef(recall):
            return point, ""
        max_ef_point = curve.measure_at(METHODS[BASELINE].max_ef)
        comment = f"cannot reach {recall:.4f}: {max_ef_point.recall:.4f} at ef {max_ef_point.ef}"
        return curve.find_min_ef(max_ef_point.recall) or max_ef_point, comment


def _run_trials(context: WorkloadContext, name: str, curve: min_ef.RecallCurve) -> Iterator[Trial]:
    stream, recalls = stream_scenarios.make_stream(SCENARIOS[name], context.data), []
    with context.copy_database() as db:
        for index in context.get_write_indexes():
            if index.is_vsearch:
                metrics = _replay_stream(db, index, stream)
                recalls.append(metrics["recall"])
                yield context.make_trial(index, name, metrics | {"lost_rows": indexes.count_lost_rows(db, index)})
            else:
                point, comment = _tune_baseline(curve, min(recalls, default=TARGET_RECALLS[-1]))
                metrics = _replay_stream(db, index, stream, point.ef, context.config.stream_sample)
                yield context.make_trial(index, name, {"ef": point.ef} | metrics, comment)


def run_workload(context: WorkloadContext) -> Case:
    names = [name for name, scenario in SCENARIOS.items() if scenario.source.initial_set == context.data.name]
    curve = _make_baseline_curve(context)
    return context.make_case("stream", (trial for name in names for trial in _run_trials(context, name, curve)))
