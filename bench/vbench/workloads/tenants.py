"""The tenants workload: the recall and the time of queries for one tenant, on an index that has it as its key."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from vbench.datasets import filter_labels, ground_truth, tenant_labels
from vbench.datasets.dataset import SEED, Dataset
from vbench.measure import paired_timing, plans
from vbench.measure.context import WorkloadContext
from vbench.measure.plans import Plan, SystemConnection
from vbench.measure.query_set import QuerySet
from vbench.measure.results import Case, Trial
from vbench.progress import log_progress
from vbench.report import markdown, tenant_tables
from vbench.systems import feedback, server

CONFIGURATIONS = [
    f"{column}/{name}/{distance}"
    for column in tenant_labels.COLUMNS
    for name in tenant_labels.list_tenant_names(column)
    for distance in tenant_labels.DISTANCES
]


def make_query_set(data: Dataset, metric: str, configuration: str) -> QuerySet | None:
    """Return the queries of `configuration`, or None if its tenant has no rows."""
    column, name, distance = configuration.split("/")
    labels, tenant = data.labels[column], tenant_labels.find_tenant(data, column, name)
    if tenant not in labels:
        return None
    data = tenant_labels.select_queries(data, metric, data.rows[labels == tenant], distance)
    query_set = filter_labels.make_group_query_set(data, metric, labels, np.full(len(data.queries), tenant))
    return replace(query_set, where=f"{column} = $2::int")


def _measure_mixed_recalls(connection: SystemConnection, query_sets: list[QuerySet]) -> list[float]:
    """Return the recall of each of `query_sets` when all their queries run in one random order, after a warm-up."""
    queries = np.vstack([query_set.queries for query_set in query_sets])
    tenants = np.hstack([np.asarray(query_set.values) for query_set in query_sets])
    order, first = np.random.default_rng(SEED).permutation(len(queries)), query_sets[0]
    truth = replace(first.truth, data=first.truth.data.with_queries(queries[order]))
    Plan("mixed", connection, replace(first, truth=truth, values=tenants[order])).prepare(connection.session)
    feedback.run_until_converged(connection.session, connection.index)
    results = np.split(connection.session.run_pass()[0][order.argsort()], len(query_sets))
    return [query_set.evaluate_results(ids).recall for query_set, ids in zip(query_sets, results, strict=True)]


def _run_trial(
    context: WorkloadContext, configuration: str, plan: Plan, unfiltered: Plan, mixed_recall: float
) -> Trial:
    time_budget, query_set = context.config.time_budget, plan.query_set
    calibrated = replace(plan, settings=(f"vsearch.recall_feedback = {feedback.OFF}",))
    calibrated_recall = calibrated.run(time_budget, len(query_set.queries)).evaluation.recall
    others = {"unfiltered": unfiltered.run_for_recall(time_budget)}
    trial = plans.compare_plans(context, configuration, plan.run_for_recall(time_budget), others, {})
    trial.metrics |= {
        "tenant_rows": int(np.max(np.asarray(query_set.matching_counts))),
        "mixed_recall": mixed_recall,
        "calibrated_recall": calibrated_recall,
    }
    log_progress(f"  {markdown.format_progress_line(trial, tenant_tables.format_tenant_row(trial))}")
    return trial


def _run_column_trials(
    context: WorkloadContext, unkeyed: SystemConnection, keyed: SystemConnection, query_sets: dict[str, QuerySet]
) -> Iterator[Trial]:
    mixed_recalls = _measure_mixed_recalls(keyed, list(query_sets.values()))
    for (configuration, query_set), mixed_recall in zip(query_sets.items(), mixed_recalls, strict=True):
        unfiltered = QuerySet(ground_truth.load_or_compute(query_set.truth.data, context.metric))
        yield _run_trial(
            context, configuration, Plan("default", keyed, query_set), Plan("no key", unkeyed, unfiltered), mixed_recall
        )


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    db, metric, data = context.db, context.metric, tenant_labels.add_source_labels(context.data)
    configurations = context.config.select_configurations(CONFIGURATIONS)
    for method in context.config.vsearch_methods:
        with (
            context.build_on_shared_table(data, metric, method, context.default_column_type) as unkeyed_index,
            plans.open_connection(db, unkeyed_index) as unkeyed,
        ):
            for column, group in groupby(configurations, lambda configuration: configuration.split("/")[0]):
                query_sets = {name: query_set for name in group if (query_set := make_query_set(data, metric, name))}
                with context.build_with_key(data, method, column) as index, plans.open_connection(db, index) as keyed:
                    db.execute("CHECKPOINT")
                    yield from _run_column_trials(context, unkeyed, keyed, query_sets) if query_sets else ()


def run_workload(context: WorkloadContext) -> Case:
    with paired_timing.pin_with_servers([server.get_postmaster_pid()]):
        return context.collect_and_save_case("tenants", _run_trials(context))
