"""The cold workload: the blocks that a query reads when shared buffers are empty, or a tenth of the index size."""

import math
from collections.abc import Iterator
from dataclasses import replace

from vbench import K
from vbench.datasets import ground_truth
from vbench.measure.block_reads import count_reads_with_empty_cache, count_reads_with_full_cache
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.curves import TARGET_RECALLS
from vbench.measure.min_ef import RecallCurve
from vbench.measure.plans import Plan, SystemConnection
from vbench.measure.query_set import QuerySet
from vbench.measure.results import Case, Trial
from vbench.progress import log_progress
from vbench.report import markdown, size_tables
from vbench.systems import client, indexes, server
from vbench.systems.indexes import METHODS, Index

EMPTY, TENTH = CACHE_STATES = ("empty", "tenth")


def _find_search_settings(
    context: WorkloadContext, index: Index, truth: ground_truth.GroundTruth
) -> dict[str, tuple[str, ...]]:
    """Return settings by name: the minimum ef that reaches the target, and vsearch's defaults."""
    method = METHODS[index.system]
    with indexes.open_search(context.db, index, context.data, force_index=True) as search:
        curve = RecallCurve(lambda ef: search.search(ef).to_point(ef, truth), K, method.max_ef)
        point = curve.find_min_ef(TARGET_RECALLS[0]) or curve.measure_at(method.max_ef)
    search_settings: dict[str, tuple[str, ...]] = {f"ef {point.ef}": (f"{method.ef_setting} = {point.ef}",)}
    return search_settings | ({"defaults": ()} if index.is_vsearch else {})


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    db, truth = context.db, ground_truth.load_or_compute(context.data, context.metric)
    cache_states = context.config.select_configurations(CACHE_STATES)
    built_indexes = [context.get_index(name, DEFAULT_COLUMN_TYPE) for name in context.config.database_systems]
    # Measure pgvector first, so that each vsearch method's ratio can be logged immediately.
    search_settings = [(index, _find_search_settings(context, index, truth)) for index in reversed(built_indexes)]
    db.install_extensions(["pg_buffercache"])
    trials: list[Trial] = []

    def measure_cache_state(cache: str) -> Iterator[Trial]:
        for index, choices in search_settings:
            with client.start_client(db.name) as session:
                plan = Plan("", SystemConnection(index, db.name, session), QuerySet(truth))
                for name, settings in choices.items():
                    forced = replace(plan, settings=("enable_seqscan = off", *settings))
                    if not settings:
                        forced.warm_up_feedback(context.config.time_budget)
                    recall = truth.compute_recall(forced.run(math.inf).ids)
                    count_reads = count_reads_with_empty_cache if cache == EMPTY else count_reads_with_full_cache
                    reads, queries = count_reads(forced)
                    metrics = {"index_reads": reads[0] / queries, "reads": reads.sum() / queries, "recall": recall}
                    metrics |= {"queries": queries, "size": db.get_relation_size(index.name)}
                    notes = {"search_setting": name, "shared_buffers": db.execute("SHOW shared_buffers")}
                    trials.append(trial := Trial(index.system, cache, metrics, index.entry.options, notes=notes))
                    log_progress(
                        f"  {markdown.format_progress_line(trial, size_tables.format_reads_row(trial, trials))}"
                    )
                    yield trial

    if EMPTY in cache_states:
        yield from measure_cache_state(EMPTY)
    if TENTH in cache_states:
        with server.override_shared_buffers(db, db.get_relation_size(built_indexes[-1].name) // 10):
            yield from measure_cache_state(TENTH)


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("cold", _run_trials(context) if context.config.database_systems else ())
