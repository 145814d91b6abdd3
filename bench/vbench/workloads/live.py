"""The live workload: whether feedback maintains the target recall on queries that differ from the rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from vbench import BenchError, Ids
from vbench.datasets import ground_truth, query_distributions
from vbench.datasets.dataset import SEED
from vbench.datasets.ground_truth import Doubles, GroundTruth
from vbench.measure import paired_timing, recall_targets
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.recall_targets import K_VALUES, RECALL_TARGETS, Metrics
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import feedback, indexes
from vbench.systems.database import BACKEND_PID_QUERY
from vbench.systems.feedback import WARMUP_QUERIES
from vbench.systems.indexes import Index, IndexSearch

FIRST_QUERIES = 100
# Small, so that changes in the machine's speed affect both modes equally.
SAMPLING_BLOCK_QUERIES = 20
SHIFT, RESET, COST, SAMPLING = PHASES = ("shift", "reset", "cost", "sampling")
SHIFT_PREFIX = "shift_"
# The distribution that precedes the first one in the phase `shift`. Every data set has it.
INITIAL_DISTRIBUTION = "means"


class Configuration(NamedTuple):
    k: int
    target: float
    distribution: str

    @property
    def name(self) -> str:
        return f"{self.distribution}/k{self.k}/{self.target}"


def select_phases(context: WorkloadContext, distributions: Sequence[str]) -> dict[Configuration, set[str]]:
    """Return the phases that --cells selects for each configuration, in execution order."""
    configurations = map(Configuration._make, product(K_VALUES, RECALL_TARGETS, distributions))
    names = {f"{c.name}/{phase}": (c, phase) for c, phase in product(configurations, PHASES)}
    phases: dict[Configuration, set[str]] = {}
    for name in context.config.select_configurations(names):
        configuration, phase = names[name]
        phases.setdefault(configuration, set()).add(phase)
    return phases


def get_predecessor(distribution: str, distributions: Sequence[str]) -> str:
    return (INITIAL_DISTRIBUTION, *distributions)[distributions.index(distribution)]


def make_query_order(distinct_count: int, count: int) -> Ids:
    """Return `count` indexes below `distinct_count`: a new random permutation for each cycle."""
    rng = np.random.default_rng(SEED)
    return np.hstack([rng.permutation(distinct_count) for _ in range(math.ceil(count / distinct_count))])[:count]


def summarize_recalls(recalls: Doubles) -> Metrics:
    """Return the metrics of a sequence of queries, given the recall of each."""
    measured = recalls[WARMUP_QUERIES:]
    return {
        "first_recall": float(recalls[:FIRST_QUERIES].mean()),
        "recall": float(measured.mean()),
        "recall_error": float(measured.std()) / math.sqrt(len(measured)),
        "overall_recall": float(recalls.mean()),
    }


@dataclass
class _FeedbackSession:
    """One connection with one LIMIT, whose queries are those of `truths`, concatenated.

    `_converged` is the configuration whose sequence is all that feedback has seen since its last reset, if any.
    """

    index: Index
    search: IndexSearch
    truths: dict[str, GroundTruth]
    _converged: Configuration | None = field(default=None, init=False)

    def _get_query_range(self, distribution: str) -> range:
        count = len(self.truths[distribution].neighbors)
        start = list(self.truths).index(distribution) * count
        return range(start, start + count)

    def _run_sequence(self, configuration: Configuration) -> Metrics:
        session, queries = self.search.session, self._get_query_range(configuration.distribution)
        feedback.reset_statistics(session, self.index)
        warmup = self.search.search_with_target(configuration.target, queries[:WARMUP_QUERIES])
        measured = self.search.search_with_target(configuration.target, queries[WARMUP_QUERIES:])
        assert measured.buffers is not None
        hits = self.truths[configuration.distribution].count_hits(np.vstack([warmup.ids, measured.ids]))
        metrics = summarize_recalls(hits / configuration.k) | {"buffers": measured.buffers / len(measured.ids)}
        return metrics | {f"stat_{name}": value for name, value in feedback.get_statistics(session, self.index).items()}

    def measure_after_reset(self, configuration: Configuration) -> Metrics:
        feedback.reset_learned_state(self.search.session, self.index)
        self._converged = configuration
        return self._run_sequence(configuration)

    def measure_after_shift(self, configuration: Configuration, predecessor: str) -> Metrics:
        if self._converged != (previous := configuration._replace(distribution=predecessor)):
            self.measure_after_reset(previous)
        self._converged = None
        return {SHIFT_PREFIX + name: value for name, value in self._run_sequence(configuration).items()}

    def measure_sampling(self, configuration: Configuration) -> Metrics:
        """Repeat the measured queries with and without sampling, in alternating blocks."""
        assert self._converged == configuration
        session, queries = self.search.session, self._get_query_range(configuration.distribution)[WARMUP_QUERIES:]
        blocks = [queries[i : i + SAMPLING_BLOCK_QUERIES] for i in range(0, len(queries), SAMPLING_BLOCK_QUERIES)]
        latencies: dict[str, list[float]] = {feedback.FROZEN: [], feedback.ON: []}

        def run_block(mode: str, step: int) -> None:
            feedback.set_mode(session, mode)
            # The modes are half a cycle apart, so that neither finds the other's pages in the CPU cache.
            session.run_pass(blocks[step if mode == feedback.ON else step - len(blocks) // 2])
            latencies[mode] += session.get_latencies()

        pid = int(session.execute(BACKEND_PID_QUERY))
        tasks = [paired_timing.Task(pid, partial(run_block, mode)) for mode in latencies]
        frozen_seconds, on_seconds = paired_timing.time_alternately(tasks, len(blocks))
        feedback.set_mode(session, feedback.ON)
        percentiles = {f"{mode}_p99": float(np.percentile(values, 99)) for mode, values in latencies.items()}
        return percentiles | {"sampling_share": 1 - frozen_seconds / on_seconds}


class _LiveWorkload:
    def __init__(self, context: WorkloadContext) -> None:
        self._context = context
        self._distributions = query_distributions.list_distributions(context.data)
        self._phases = select_phases(context, self._distributions)
        used = {configuration.distribution for configuration in self._phases}
        used |= {self._get_predecessor(c) for c, phases in self._phases.items() if SHIFT in phases}
        self._truths = {name: self._load_sequence(name) for name in self._distributions if name in used}

    def _get_predecessor(self, configuration: Configuration) -> str:
        return get_predecessor(configuration.distribution, self._distributions)

    def _load_sequence(self, distribution: str) -> GroundTruth:
        data = self._context.data
        queries = query_distributions.DISTRIBUTIONS[distribution](data)
        truth = ground_truth.load_or_compute(replace(data, queries=queries), self._context.metric, k=max(K_VALUES))
        return truth.take_queries(make_query_order(len(queries), len(data.queries)))

    def _find_best_efs(self, index: Index, k: int) -> dict[Configuration, Metrics]:
        """Return the metrics of the best fixed ef on the measured queries, for each configuration that has one."""
        best: dict[Configuration, Metrics] = {}
        selected = [c for c, phases in self._phases.items() if c.k == k and COST in phases]
        for distribution in dict.fromkeys(configuration.distribution for configuration in selected):
            truth = self._truths[distribution].take_queries(slice(WARMUP_QUERIES, None))
            with (
                log_duration(f"{index.system}: finding the best ef for {distribution} at k = {k}"),
                recall_targets.open_evaluator(self._context.db, index, truth, k) as evaluator,
            ):
                feedback.set_mode(evaluator.search.session, feedback.OFF)
                best |= {c: evaluator.measure_best_ef(c.target) for c in selected if c.distribution == distribution}
        return best

    def _run_phases(self, session: _FeedbackSession, configuration: Configuration) -> Metrics:
        phases = self._phases[configuration]
        metrics: Metrics = {"k": configuration.k, "target": configuration.target}
        if SHIFT in phases:
            metrics |= session.measure_after_shift(configuration, self._get_predecessor(configuration))
        # The other phases need the converged state.
        if phases - {SHIFT}:
            metrics |= session.measure_after_reset(configuration)
        if SAMPLING in phases:
            metrics |= session.measure_sampling(configuration)
        return metrics

    def run_trials(self, method: str) -> Iterator[Trial]:
        context = self._context
        index = context.get_index(method, DEFAULT_COLUMN_TYPE)
        data = replace(context.data, queries=np.vstack([truth.data.queries for truth in self._truths.values()]))
        for k, configurations in groupby(self._phases, lambda configuration: configuration.k):
            best = self._find_best_efs(index, k)
            with indexes.open_search(context.db, index, data, force_index=True, k=k) as search:
                session = _FeedbackSession(index, search, self._truths)
                for configuration in configurations:
                    metrics = self._run_phases(session, configuration) | best.get(configuration, {})
                    yield context.make_trial(index, configuration.name, metrics, self._get_predecessor(configuration))
                # The state belongs to the table, so it would affect later workloads.
                feedback.reset_learned_state(search.session, index)


def check_query_count(context: WorkloadContext) -> None:
    if (count := len(context.data.queries)) <= WARMUP_QUERIES:
        raise BenchError(f"--queries must exceed the {WARMUP_QUERIES} warm-up queries; {context.data.name} has {count}")


def run_workload(context: WorkloadContext) -> Case:
    check_query_count(context)
    workload = _LiveWorkload(context)
    trials = (trial for method in context.config.vsearch_methods for trial in workload.run_trials(method))
    return context.collect_and_save_case("live", trials)
