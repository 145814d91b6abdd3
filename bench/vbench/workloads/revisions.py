"""The revisions workload: the CPU time of builds, queries and inserts in two git revisions of vsearch.

Each revision has its own server, so this workload does not use WorkloadContext and runs alone.
"""

import math
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import mean

import numpy as np

from vbench.datasets import dataset, filter_labels, generators, ground_truth, time_series
from vbench.datasets.dataset import SPARE_ROWS, Dataset
from vbench.datasets.file_formats import FileContents
from vbench.measure import paired_timing, plans
from vbench.measure.paired_timing import Pair, Task
from vbench.measure.plans import Plan
from vbench.measure.query_set import QuerySet
from vbench.measure.results import Case, IndexResult, Run, Trial
from vbench.progress import log_duration
from vbench.systems import column_types, database, environment, revision_server
from vbench.systems.database import BACKEND_PID_QUERY, Database
from vbench.systems.feedback import WARMUP_QUERIES
from vbench.systems.indexes import METHODS, SUBSET_METHODS, VSEARCH_METHODS, Index
from vbench.workloads.insert import NEW_ID

NAME = "revisions"
BUILD, QUERY, FILTERED_QUERY, INSERT = "CREATE INDEX", "query", "filtered query", "insert"
# ANALYZE reads every row of a table of up to 30,000, so both servers get the same statistics. A small table
# also allows more rounds.
DEFAULT_ROW_COUNT = 10_000
DEFAULT_QUERY_COUNT = 200
DEFAULT_SHARED_BUFFERS = "512MB"
# Waiting for a WAL flush is not CPU time, and zeroing a WAL file would be charged to an arbitrary statement.
SERVER_SETTINGS = {"fsync": "off", "wal_init_zero": "off"}
EMBEDDING_DIMENSIONS = 128
# Short enough to be stored inline, so that TOAST does not hide the time of the index.
SERIES_DIMENSIONS = 400
FILTER_SELECTIVITY = "10%"
# A step is short so that both revisions see the same machine state, and there are many to average out interrupts.
QUERY_STEP_SECONDS = 0.02
QUERY_STEP_COUNT = 10
INSERT_STEP_COUNT = 10
# A build is repeated within a round until each revision has used about this many CPU seconds.
BUILD_SECONDS = 0.4


@dataclass(frozen=True)
class _Server:
    variables: dict[str, str]
    db: Database
    pid: int


@dataclass
class _Comparison:
    """One method's data and queries, and each operation's (old, new) measurements from every round."""

    method: str
    metric: str
    column_type: str
    options: str
    data: Dataset
    query_sets: dict[str, QuerySet]
    times: dict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    recalls: dict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))


def _generate_data(metric: str, row_count: int, query_count: int) -> Dataset:
    vector_count = row_count + query_count + SPARE_ROWS
    if metric == "linf":
        name = "walk"
        vectors = time_series.generate_series(time_series.make_walk_sampler, vector_count, SERIES_DIMENSIONS)
    else:
        name = "latent"
        vectors = generators.generate_latent(vector_count, EMBEDDING_DIMENSIONS)
    return filter_labels.add_labels(dataset.split_dataset(name, FileContents(vectors), row_count, query_count), metric)


def _prepare_comparison(method: str, args: Namespace) -> _Comparison:
    metric, column_type = ("linf", "real[]") if method in SUBSET_METHODS else ("l2", "vector")
    data = _generate_data(metric, args.rows or DEFAULT_ROW_COUNT, args.queries or DEFAULT_QUERY_COUNT)
    truth = ground_truth.load_or_compute(data, metric)
    filtered = filter_labels.make_query_set(truth, FILTER_SELECTIVITY, filter_labels.RANDOM)
    query_sets = {QUERY: QuerySet(truth), FILTERED_QUERY: filtered}
    return _Comparison(method, metric, column_type, args.index_options or "", data, query_sets)


def _load_tables(servers: Sequence[_Server], comparison: _Comparison) -> Index:
    """Load the table on both servers, under the same name, and return the definition of its index."""
    method, column_type, data = comparison.method, comparison.column_type, comparison.data
    (table,) = {server.db.load_table(data, method, column_type) for server in servers}
    entry = IndexResult(method, column_type, len(data.rows), 0, options=comparison.options)
    return Index(f"{table}_{comparison.metric}", table, column_type, comparison.metric, entry)


def _time_builds(servers: Sequence[_Server], index: Index) -> Pair:
    """Return each server's seconds per build. The index exists afterwards."""

    def make_task(server: _Server) -> Task:
        return Task(server.pid, lambda _: server.db.execute(index.create_statement))

    pairs: list[Pair] = []
    while np.sum(pairs) < len(servers) * BUILD_SECONDS:
        for server in servers:
            server.db.execute(f"DROP INDEX IF EXISTS {index.name}")
            server.db.prewarm(index.table)
        pairs.append(paired_timing.time_alternately(list(map(make_task, servers)), 1, first_step=len(pairs)))
    return [mean(times) for times in zip(*pairs, strict=True)]


def _time_queries(servers: Sequence[_Server], index: Index, query_set: QuerySet) -> tuple[Pair, Pair]:
    """Return each server's seconds per query, and each server's recall."""

    def make_task(plan: Plan) -> Task:
        session = plan.connection.session
        return Task(int(session.execute(BACKEND_PID_QUERY)), lambda _: session.run_queries(query_count, math.inf))

    with ExitStack() as stack:
        query_plans = []
        for server in servers:
            with revision_server.use_server(server.variables):
                connection = stack.enter_context(plans.open_connection(server.db, index))
            query_plans.append(Plan("", connection, query_set, ("enable_seqscan = off",)))
        # Live feedback must converge first.
        for plan in query_plans:
            warmup_count = 0
            while warmup_count < WARMUP_QUERIES:
                warmup_count += plan.run(math.inf).timed_count
        # These untimed runs choose the query count of a step, and then warm both backends on those queries.
        query_count = max(plan.run(QUERY_STEP_SECONDS).timed_count for plan in query_plans)
        recalls = [plan.run(QUERY_STEP_SECONDS, query_count).evaluation.recall for plan in query_plans]
        times = paired_timing.time_alternately(list(map(make_task, query_plans)), QUERY_STEP_COUNT)
    return [seconds / query_count for seconds in times], recalls


def _time_inserts(servers: Sequence[_Server], index: Index, data: Dataset) -> Pair:
    """Return each server's seconds per row of COPY into the indexed table."""
    batches = []
    for rows in np.split(data.spare_vectors, INSERT_STEP_COUNT):
        ids = np.full(len(rows), NEW_ID)
        batches.append(list(column_types.generate_copy_data(index.column_type, ids, rows, [ids] * len(data.labels))))

    def make_task(server: _Server) -> Task:
        return Task(server.pid, lambda step: server.db.copy_from(index.table, batches[step]))

    times = paired_timing.time_alternately(list(map(make_task, servers)), INSERT_STEP_COUNT)
    return [seconds * INSERT_STEP_COUNT / len(data.spare_vectors) for seconds in times]


def _start_server(stack: ExitStack, commit: str, args: Namespace) -> _Server:
    settings = environment.get_server_settings(args.shared_buffers or DEFAULT_SHARED_BUFFERS) | SERVER_SETTINGS
    variables = stack.enter_context(revision_server.start_server(commit, settings))
    with revision_server.use_server(variables):
        db = stack.enter_context(database.connect([METHODS[name].extension for name in VSEARCH_METHODS], reuse=False))
    return _Server(variables, db, db.execute(BACKEND_PID_QUERY))


def _run_round(commits: list[str], comparisons: list[_Comparison], args: Namespace, is_reversed: bool) -> None:
    """Add one measurement of every operation to `comparisons`. With `is_reversed`, the new revision goes first.

    Every round starts new servers. Two servers of the same commit can differ by several percent for as long as they
    run, and only new servers make that difference average out and show in the confidence interval.
    """
    order = slice(None, None, -1 if is_reversed else 1)
    with ExitStack() as stack:
        servers = [_start_server(stack, commit, args) for commit in commits[order]]
        stack.enter_context(paired_timing.pin_to_one_core())
        for comparison in comparisons:
            index = _load_tables(servers, comparison)
            comparison.times[BUILD].append(_time_builds(servers, index)[order])
            for operation, query_set in comparison.query_sets.items():
                times, recalls = _time_queries(servers, index, query_set)
                comparison.times[operation].append(times[order])
                comparison.recalls[operation].append(recalls[order])
            comparison.times[INSERT].append(_time_inserts(servers, index, comparison.data)[order])


def _make_case(comparison: _Comparison) -> Case:
    data = comparison.data
    case = Case(data.name, comparison.metric, len(data.rows), data.rows.shape[1], len(data.queries), workload=NAME)
    for operation, pairs in comparison.times.items():
        metrics = paired_timing.summarize_pairs(pairs)
        if recalls := comparison.recalls.get(operation):
            metrics["old_recall"], metrics["new_recall"] = np.mean(recalls, axis=0).tolist()
        case.trials.append(Trial(comparison.method, operation, metrics, comparison.options))
    return case


def compare_revisions(args: Namespace, command: str) -> Run:
    """Run rounds of every method for args.duration seconds, and at least args.passes rounds."""
    commits = [revision_server.resolve_revision(revision) for revision in args.revisions]
    # The first start compiles each commit, which does not count against the duration.
    for commit in commits:
        with log_duration(f"compiling {commit[:7]}"), ExitStack() as stack:
            description = environment.describe_environment(_start_server(stack, commit, args).db, command)
    description["Revisions"] = f"old {commits[0][:7]}, new {commits[1][:7]}"
    comparisons = [_prepare_comparison(method, args) for method in args.methods or VSEARCH_METHODS]
    round_count, deadline = 0, time.monotonic() + args.duration
    while round_count < args.passes or time.monotonic() < deadline:
        with log_duration(f"round {round_count + 1}"):
            _run_round(commits, comparisons, args, is_reversed=round_count % 2 == 1)
        round_count += 1
    return Run(description, [_make_case(comparison) for comparison in comparisons])
