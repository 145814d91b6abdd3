"""The pages workload: repeated rows and recall across the pages of a query with OFFSET."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from vbench import Ids, K
from vbench.datasets import ground_truth
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.systems import client, column_types, feedback, indexes
from vbench.systems.indexes import Index

PAGE_COUNT = 5
OFFSETS = np.arange(PAGE_COUNT) * K
# The fraction of the rows that pass each filter.
SELECTIVITIES = {"unfiltered": 1.0, "10%": 0.1, "1%": 0.01}
CONFIGURATIONS = ["/".join(parts) for parts in product(SELECTIVITIES, (feedback.ON, feedback.FROZEN))]


def count_repeated_rows(ids: Ids) -> Ids:
    """Count, for each query, the entries of `ids` that equal an earlier one. Missing rows (-1) are not counted."""
    ordered = np.sort(ids, axis=1)
    return np.asarray(((np.diff(ordered, axis=1) == 0) & (ordered[:, 1:] >= 0)).sum(axis=1))


def _measure_pages(
    context: WorkloadContext, index: Index, truth: GroundTruth, where: str, mode: str
) -> dict[str, float]:
    """Fetch the pages of each query consecutively, with default planner settings."""
    queries = truth.data.queries
    parameters = [
        column_types.encode_binary(index.column_type, queries.repeat(PAGE_COUNT, axis=0)),
        column_types.encode_numbers(np.tile(OFFSETS, len(queries)), "i8"),
    ]
    first_query = column_types.format_literal(index.column_type, queries[0])
    with client.start_client(context.db.name) as session:
        feedback.set_mode(session, mode)
        session.set_statement(f"{index.make_query(K, where)} OFFSET $2::bigint", parameters)
        ids = session.run_pass()[0].reshape(len(queries), PAGE_COUNT * K)
        plans = [session.execute(f"EXPLAIN (FORMAT json) EXECUTE timed({first_query}, {offset})") for offset in OFFSETS]
    repeated_counts = count_repeated_rows(ids)
    return {
        "target": indexes.get_target_recall(context.db, index),
        "recall": truth.compute_recall(ids),
        "repeated_rows": int(repeated_counts.sum()),
        "queries_with_repeats": int(np.count_nonzero(repeated_counts)),
        "index_pages": sum(f'"{index.name}"' in plan for plan in plans),
    }


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    row_count = len(context.data.rows)
    for configuration in context.config.select_configurations(CONFIGURATIONS):
        selectivity, mode = configuration.split("/")
        matching_count = round(SELECTIVITIES[selectivity] * row_count)
        where, matching_ids = (
            (f"id < {matching_count}", np.arange(matching_count)) if matching_count < row_count else ("", None)
        )
        truth = ground_truth.load_or_compute(context.data, context.metric, matching_ids, PAGE_COUNT * K)
        for method in context.config.vsearch_methods:
            index = context.get_index(method, DEFAULT_COLUMN_TYPE)
            yield context.make_trial(index, configuration, _measure_pages(context, index, truth, where, mode))


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("pages", _run_trials(context))
