"""The scan workload: compares an index with default settings against exact scans in memory and in PostgreSQL."""

from collections.abc import Callable
from contextlib import ExitStack

from vbench.datasets import ground_truth
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.ef_sweep import PassResult
from vbench.measure.results import BASELINE, Case, Trial
from vbench.systems import feedback, indexes, reference_libraries
from vbench.systems.indexes import Index, IndexSearch

# An exact scan does the same work for every query, so a few queries suffice.
FLAT_QUERIES = 20
SQL_QUERIES = 3


def _open_exact_scans(stack: ExitStack, context: WorkloadContext, index: Index) -> dict[str, Callable[[], float]]:
    """Return, by metric name, functions that run one pass and return the seconds per query."""
    data, scans = context.data, {}
    if "faiss" in context.config.systems:
        scans["faiss_seconds"] = reference_libraries.make_flat_scan(
            data.rows, data.queries[:FLAT_QUERIES], context.metric
        )
    if BASELINE in context.config.systems:
        scans["sql_seconds"] = stack.enter_context(
            indexes.open_table_scan(context.db, index, data.queries[:SQL_QUERIES])
        )
    return scans


def interleave_passes(
    search: IndexSearch, scans: dict[str, Callable[[], float]], pass_count: int
) -> tuple[dict[str, float], list[PassResult]]:
    """Run the index and `scans` in alternation.

    Return the minimum seconds per query of each, and the index's passes.
    """
    pass_times, passes = [], []
    for _ in range(pass_count):
        passes.append(result := search.search_with_defaults())
        pass_times.append(
            {"seconds": result.seconds / len(result.ids)} | {name: scan() for name, scan in scans.items()}
        )
    return {name: min(times[name] for times in pass_times) for name in pass_times[0]}, passes


def _run_trial(context: WorkloadContext, index: Index) -> Trial:
    truth = ground_truth.load_or_compute(context.data, context.metric)
    context.db.execute("CHECKPOINT")
    with ExitStack() as stack:
        search = stack.enter_context(indexes.open_search(context.db, index, context.data))
        feedback.run_until_converged(search.session, index)
        metrics, passes = interleave_passes(search, _open_exact_scans(stack, context, index), context.config.passes)
    result = passes[-1]
    metrics |= {"recall": truth.compute_recall(result.ids), "buffers": (result.buffers or 0) / len(result.ids)}
    metrics |= {"build_seconds": index.entry.build_seconds, "size": context.db.get_relation_size(index.name)}
    return context.make_trial(index, "defaults", metrics | {"raw_size": context.data.rows.nbytes})


def run_workload(context: WorkloadContext) -> Case:
    return context.make_case(
        "scan",
        (_run_trial(context, context.get_index(name, DEFAULT_COLUMN_TYPE)) for name in context.config.vsearch_methods),
    )
