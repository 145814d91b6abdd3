"""The knn workload: builds every system's index on one data set, and compares their speed at equal recall."""

from collections.abc import Iterator
from contextlib import ExitStack

from vbench.datasets import ground_truth
from vbench.measure.context import HALFVEC_SIZE, RunConfig, WorkloadContext
from vbench.measure.ef_sweep import SearchSystem, sweep_ef
from vbench.measure.results import BASELINE, Case, IndexResult, get_baseline_column_type
from vbench.progress import log_progress
from vbench.systems import column_types, indexes
from vbench.systems.reference_libraries import LIBRARIES, ReferenceLibrary

# pgvector's tuples have a fixed size, so a sample gives its bytes per row without another long build.
BASELINE_SIZE_ROWS = 10_000


def _get_timed_column_types(system: str, config: RunConfig) -> list[str]:
    timed = config.timed_types
    return list(dict.fromkeys(map(get_baseline_column_type, timed))) if system == BASELINE else timed


def _compare_systems(context: WorkloadContext) -> list[IndexResult]:
    db, data, config = context.db, context.data, context.config
    truth = ground_truth.load_or_compute(data, context.metric)
    built_indexes = [
        context.get_index(name, column_type)
        for name in config.database_systems
        for column_type in _get_timed_column_types(name, config)
    ]
    libraries = [ReferenceLibrary(name, data, context.metric) for name in config.systems if name in LIBRARIES]
    db.execute("CHECKPOINT")
    with ExitStack() as stack:
        searches = [stack.enter_context(indexes.open_search(db, index, data)) for index in built_indexes]
        systems: list[SearchSystem] = [*searches, *libraries]
        sweep_ef(systems, truth, config.passes)
    return [system.entry for system in systems]


def _measure_halfvec_sizes(context: WorkloadContext) -> Iterator[IndexResult]:
    if not column_types.can_store("halfvec", context.data.rows):
        log_progress("no halfvec sizes: the values are too large for the type")
        return
    for name in context.config.database_systems:
        data = context.data.take_rows(BASELINE_SIZE_ROWS) if name == BASELINE else context.data
        with indexes.build_index(
            context.db, data, context.metric, name, "halfvec", context.config.get_index_options(name)
        ) as index:
            yield index.entry


def run_workload(context: WorkloadContext) -> Case:
    case = context.make_case("knn")
    case.entries += _compare_systems(context)
    if HALFVEC_SIZE in context.config.types and "halfvec" not in context.config.types:
        case.entries += _measure_halfvec_sizes(context)
    return case
