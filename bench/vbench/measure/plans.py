"""Runs one plan for a set of queries within a time budget, and compares the times of several plans."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vbench import Ids
from vbench.measure.context import WorkloadContext
from vbench.measure.query_set import Evaluation, QuerySet
from vbench.measure.results import Trial
from vbench.systems import client, column_types, feedback
from vbench.systems.client import Client
from vbench.systems.column_types import Bytes
from vbench.systems.database import Database
from vbench.systems.indexes import Index, get_target_recall

# The server makes custom plans for five executions before it considers a generic plan.
WARMUP_QUERIES = 6
WARMUP_FRACTION = 0.25
# A sample with fewer queries than MIN_RECALL_QUERIES, or with a standard error of recall above MAX_RECALL_ERROR, is
# taken again with RECALL_BUDGET_FACTOR times the time budget.
MIN_RECALL_QUERIES = 100
MAX_RECALL_ERROR = 0.003
RECALL_BUDGET_FACTOR = 8


@dataclass(frozen=True)
class SystemConnection:
    """A system's index and a connection, which is reused because a new backend's first queries are slow.

    Every plan on the connection has its `settings`.
    """

    index: Index
    database: str
    session: Client
    settings: tuple[str, ...] = ()


@contextmanager
def open_connection(db: Database, index: Index) -> Iterator[SystemConnection]:
    db.prewarm(index.table, index.name)
    with client.start_client(db.name) as session:
        yield SystemConnection(index, db.name, session)


def describe_plan(explain_output: str, index: Index) -> str:
    """Return the node names of the JSON plan `explain_output`. A node that uses `index` is marked with its system."""
    return " > ".join(_list_node_names(json.loads(explain_output)[0]["Plan"], index))


def _list_node_names(node: dict[str, Any], index: Index) -> Iterator[str]:
    name = node.get("Custom Plan Provider", node["Node Type"])
    if "Index Name" in node:
        name += f" ({index.system if node['Index Name'] == index.name else 'btree'})"
    if name not in ("Limit", "Result"):
        yield name
    for child in node.get("Plans", ()):
        yield from _list_node_names(child, index)


@dataclass(frozen=True)
class QueryProtocol:
    """How queries are sent. The text format supports only queries without a filter parameter."""

    binary: bool = True
    prepared: bool = True
    new_connection: bool = False


@dataclass(frozen=True)
class Plan:
    """One way to run a query set.

    `settings` have the form "name = value". `hide_index` rewrites ORDER BY so that the vector index cannot be used.
    Parallel query is always off.
    """

    name: str
    connection: SystemConnection
    query_set: QuerySet
    settings: tuple[str, ...] = ()
    hide_index: bool = False
    protocol: QueryProtocol = QueryProtocol()

    @cached_property
    def _parameters(self) -> list[Bytes]:
        encode = column_types.encode_binary if self.protocol.binary else column_types.encode_text
        values = self.query_set.values
        parameters = [encode(self.connection.index.column_type, self.query_set.queries)]
        if values is not None:
            parameters.append(column_types.encode_numbers(values, "i4" if values.dtype.kind == "i" else "f8"))
        return parameters

    def prepare(self, session: Client, *settings: str, queries: slice = slice(None)) -> None:
        """Apply the settings and prepare the statement again, since SET does not invalidate a cached plan."""
        query_set, protocol = self.query_set, self.protocol
        order = query_set.order.format("({}) + 0") if self.hide_index else query_set.order
        statement = self.connection.index.make_query(
            query_set.k, query_set.where, order, query_set.select, query_set.join
        )
        settings = (*self.connection.settings, *self.settings, *settings)
        session.execute("; SET ".join(("RESET ALL", "max_parallel_workers_per_gather = 0", *settings)))
        parameters = [values[queries] for values in self._parameters]
        session.set_statement(statement, parameters, query_set.k, protocol.binary, protocol.prepared)

    def explain(self) -> str:
        """Return the JSON plan of the first query under the session's current settings."""
        if not self.protocol.prepared:
            replace(self, protocol=QueryProtocol()).prepare(self.connection.session)
        arguments = [column_types.format_literal(self.connection.index.column_type, self.query_set.queries[0])]
        if self.query_set.values is not None:
            arguments.append(str(self.query_set.values[0]))
        return self.connection.session.execute(
            f"EXPLAIN (COSTS off, FORMAT json) EXECUTE timed({', '.join(arguments)})"
        )

    def get_fingerprint(self) -> tuple[str, ...]:
        """Return the EXPLAIN output of the custom and the generic plan, for detecting duplicate plans."""
        plans = []
        for mode in ("force_custom_plan", "force_generic_plan"):
            self.prepare(self.connection.session, f"plan_cache_mode = {mode}")
            plans.append(self.explain())
        return tuple(plans)

    def _run_after_warmup(self, time_budget: float, count: int | None, cancel: bool) -> tuple[Ids, float]:
        session = self.connection.session
        self.prepare(session)
        session.execute(f"SET statement_timeout = {math.ceil(1000 * time_budget) if cancel else 0}")
        ids, seconds, cancelled = session.run_queries(WARMUP_QUERIES, WARMUP_FRACTION * time_budget)
        if not cancelled:
            ids, seconds, _ = session.run_queries(count or session.query_count, math.inf if count else time_budget)
        session.execute("RESET statement_timeout")
        return ids, seconds

    def _run_first_queries(self, time_budget: float, count: int | None) -> tuple[Ids, float]:
        """Run each query on a new connection. Connecting counts against `time_budget` but is not timed."""
        passes, end = [], time.monotonic() + (math.inf if count else time_budget)
        for query in range(count or len(self.query_set.queries)):
            with client.start_client(self.connection.database) as session:
                self.prepare(session, queries=slice(query, query + 1))
                passes.append(session.run_pass())
            if time.monotonic() > end:
                break
        return np.vstack([ids for ids, _ in passes]), sum(seconds for _, seconds in passes)

    def run(self, time_budget: float, count: int | None = None, cancel: bool = False) -> "Sample":
        """Run the first `count` queries, or those that fit in `time_budget` seconds.

        With `cancel`, a query is cancelled when it alone exceeds the budget.
        """
        if self.protocol.new_connection:
            ids, seconds = self._run_first_queries(time_budget, count)
        else:
            ids, seconds = self._run_after_warmup(time_budget, count, cancel)
        nodes = describe_plan(self.explain(), self.connection.index)
        is_replanned = (
            int(self.connection.session.execute("SELECT custom_plans FROM pg_prepared_statements")) > WARMUP_QUERIES
        )
        return Sample(self, ids, len(ids), seconds / len(ids), nodes + (", replanned" if is_replanned else ""))

    def warm_up_feedback(self, time_budget: float) -> None:
        """Run queries for `time_budget` seconds, in which live feedback can detect a change, and until it converges."""
        self.run(time_budget)
        feedback.run_until_converged(self.connection.session, self.connection.index)

    def run_for_recall(self, time_budget: float) -> "Sample":
        """Like run(), but after warm_up_feedback(), and with a larger budget if recall would be imprecise."""
        self.warm_up_feedback(time_budget)
        sample = self.run(time_budget)
        is_imprecise = len(sample.ids) < MIN_RECALL_QUERIES or sample.evaluation.recall_error > MAX_RECALL_ERROR
        if len(sample.ids) < len(self.query_set.queries) and is_imprecise:
            return self.run(RECALL_BUDGET_FACTOR * time_budget)
        return sample


@dataclass(frozen=True)
class Sample:
    """A plan's results for the first queries, and the mean seconds of the first `timed_count` of them.

    A cancelled query has no rows.
    """

    plan: Plan
    ids: Ids
    timed_count: int
    seconds: float
    nodes: str

    @cached_property
    def evaluation(self) -> Evaluation:
        return self.plan.query_set.evaluate_results(self.ids)


def _interleave_plans(samples: dict[str, Sample], time_budget: float, passes: int) -> dict[str, float]:
    """Run the plans in alternation `passes` times. Return each plan's minimum seconds and its query count."""
    counts = {
        name: min(sample.timed_count, math.ceil(time_budget / sample.seconds)) for name, sample in samples.items()
    }
    pass_times = [
        {name: samples[name].plan.run(time_budget, counts[name]).seconds for name in samples} for _ in range(passes)
    ]
    metrics = {f"{name}_seconds": min(times[name] for times in pass_times) for name in samples}
    return metrics | {f"{name}_queries": count for name, count in counts.items()}


def compare_plans(
    context: WorkloadContext,
    configuration: str,
    vsearch_sample: Sample,
    others: dict[str, Sample],
    notes: dict[str, str],
) -> Trial:
    """Return a trial with the evaluation of `vsearch_sample`, and each plan's time and note under its name."""
    index = vsearch_sample.plan.connection.index
    times = _interleave_plans({"vsearch": vsearch_sample} | others, context.config.time_budget, context.config.passes)
    metrics = asdict(vsearch_sample.evaluation) | times
    notes = {name: f"{other.plan.name}, recall {other.evaluation.recall:.3f}" for name, other in others.items()} | notes
    notes |= {
        "vsearch": vsearch_sample.nodes,
        "violations": ", ".join(vsearch_sample.evaluation.find_violations(get_target_recall(context.db, index))),
    }
    return Trial(index.system, configuration, metrics, index.entry.options, notes=notes)
