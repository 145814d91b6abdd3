"""The l1, bit and sparsevec workloads: knn for the other operator classes of pgvector's hnsw."""

from contextlib import ExitStack

import numpy as np

from vbench.datasets import term_weights, type_truth
from vbench.measure.context import WorkloadContext
from vbench.measure.ef_sweep import sweep_ef
from vbench.measure.results import Case, Trial
from vbench.systems import indexes

# pgvector's hnsw rejects a sparsevec with more terms.
MAX_PGVECTOR_TERMS = 1000


def _measure_defaults(
    context: WorkloadContext, index: indexes.Index, search: indexes.IndexSearch, truth: type_truth.TiedNeighbors
) -> Trial:
    """Measure default settings twice. During the first pass, live feedback samples many queries."""
    first, second = search.search_with_defaults(), search.search_with_defaults()
    metrics = {
        "first_recall": truth.compute_recall(first.ids),
        "recall": truth.compute_recall(second.ids),
        "qps": len(second.ids) / second.seconds,
    }
    return context.make_trial(index, "default", metrics)


def _compare_systems(context: WorkloadContext, workload: str, column_type: str, systems: list[str]) -> Case:
    truth = type_truth.load_or_compute(context.data, column_type, context.metric)
    built_indexes = [context.get_index(system, column_type) for system in systems]
    case = context.make_case(workload)
    context.db.execute("CHECKPOINT")
    with ExitStack() as stack:
        searches = [
            stack.enter_context(indexes.open_search(context.db, index, context.data, force_index=True))
            for index in built_indexes
        ]
        for index, search in zip(built_indexes, searches, strict=True):
            if index.is_vsearch:
                case.trials.append(_measure_defaults(context, index, search, truth))
        sweep_ef(searches, truth, context.config.passes)
    case.entries += [search.entry for search in searches]
    return case


def run_l1_workload(context: WorkloadContext) -> Case:
    return _compare_systems(context, "l1", "vector", context.config.database_systems)


def run_bit_workload(context: WorkloadContext) -> Case:
    """Index the signs of the coordinates, as pgvector's binary_quantize() returns them."""
    return _compare_systems(context, "bit", "bit", context.config.database_systems)


def run_sparse_workload(context: WorkloadContext) -> Case:
    config = context.config
    term_count = np.count_nonzero(term_weights.split_terms(context.data.rows)[1], axis=1).max()
    systems = config.database_systems if term_count <= MAX_PGVECTOR_TERMS else config.vsearch_methods
    case = _compare_systems(context, "sparsevec", "sparsevec", systems)
    case.dimensions = term_weights.DIMENSIONS
    return case
