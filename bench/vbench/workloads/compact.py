"""The compact workload: size and speed at each `bits`, against pgvector, SymphonyQG and a release of vsearch.

The indexes of a method are built and measured one after another. The baselines are built once, and timed again with
each of them.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import product

import numpy as np

from vbench import BenchError, K
from vbench.measure import block_reads, equal_recall, paired_timing, plans
from vbench.measure.context import DEFAULT_COLUMN_TYPE, VSEARCH, RunConfig, WorkloadContext
from vbench.measure.curves import TARGET_RECALLS, CurvePoint
from vbench.measure.ef_sweep import MAX_BRACKET_RATIO, PassResult
from vbench.measure.equal_recall import Comparison, SystemSearch
from vbench.measure.lateral_join import LateralJoin
from vbench.measure.min_ef import RecallCurve
from vbench.measure.plans import Plan, SystemConnection
from vbench.measure.query_set import QuerySet
from vbench.measure.recall_targets import MAX_EF
from vbench.measure.results import BASELINE, RELEASE, Case, Trial
from vbench.progress import log_progress
from vbench.report import compact_tables
from vbench.systems import client, indexes, reference_libraries, server
from vbench.systems.indexes import GRAPH_METHODS, METHODS
from vbench.systems.reference_libraries import SYMPHONYQG, ReferenceLibrary
from vbench.workloads import insert
from vbench.workloads.compact_setup import HostedIndex, Setup

NAME = compact_tables.WORKLOAD
SETS = ("docs", "minilm", "xlmr", "fashion", "sift", "latent1536", "latent3072")
INSERT_SET = "minilm"

DEFAULT_INDEX = "default"
BITS_OPTIONS = {f"bits{bits}": f"bits={bits}" for bits in (4, 8, 16)}
# The number of rows in the indexes whose sizes show which of BITS_OPTIONS is the default.
BITS_PROBE_ROWS = 1000

SIZE, BUILD, INSERT = "size", "build", "insert"
FILTER, LATERAL, COLD = "filter", "lateral", "cold"
LIMITS = {"k1": 1, "k10": K, "k100": 100, "k1000": 1000}
# The only kind of query that is compared with pgvector.
PGVECTOR_KIND = "k10"
SELECT_LISTS = {"id": "id", "distance": "id, {}"}

# With this ef, vsearch chooses the search size itself.
DEFAULT_EF = 0
# The number of returned rows whose order is checked in each part.
CHECKED_ROWS = 3000
MAX_BUILD_PASSES = 2
# The systems alternate after each batch of the new rows.
INSERT_BATCH_COUNT = 4
# shared_buffers is the size of the release's index divided by this.
COLD_DIVISOR = 4
# Shared buffers are filled by this many queries at this ef, which is fixed so that live feedback ignores them.
FILL_QUERIES = 1000
FILL_EF = 32


def _get_kind(part: str) -> str:
    return part.partition("/")[0]


def list_parts(set_name: str, index_name: str, systems: Sequence[str]) -> list[str]:
    """Return the parts that exist for an index, in execution order."""
    is_default, has_release = index_name == DEFAULT_INDEX, RELEASE in systems
    kinds = [*LIMITS, FILTER] if is_default else [kind for kind, k in LIMITS.items() if k >= K]
    return [
        SIZE,
        *([BUILD] if is_default else []),
        *(f"{kind}/{select}" for kind, select in product(kinds, SELECT_LISTS)),
        f"{LATERAL}/id",
        *([INSERT] if is_default and set_name == INSERT_SET else []),
        *(f"{COLD}/{select}" for select in SELECT_LISTS if has_release),
    ]


def select_parts(set_name: str, config: RunConfig) -> dict[str, list[str]]:
    """Return the parts that --cells selects, by index. If --index-options sets `bits`, there is only one index."""
    index_names = [DEFAULT_INDEX, *([] if "bits" in config.index_options else BITS_OPTIONS)]
    configurations = {
        f"{set_name}/{index_name}/{part}": (index_name, part)
        for index_name in index_names
        for part in list_parts(set_name, index_name, config.systems)
    }
    parts: dict[str, list[str]] = {}
    for name in config.select_configurations(configurations):
        index_name, part = configurations[name]
        parts.setdefault(index_name, []).append(part)
    return parts


def _get_query_set(setup: Setup, part: str, column_type: str = DEFAULT_COLUMN_TYPE) -> QuerySet:
    kind, _, select = part.partition("/")
    return replace(setup.get_query_set(LIMITS.get(kind, K), kind == FILTER, column_type), select=SELECT_LISTS[select])


def _make_plan(connection: SystemConnection, query_set: QuerySet) -> Callable[[int], Plan]:
    """Return a function from ef to a plan. Only pgvector's planner settings differ from the defaults."""
    settings = () if connection.index.is_vsearch else ("enable_seqscan = off",)
    ef_setting = METHODS[connection.index.system].ef_setting
    return cache(lambda ef: Plan("", connection, query_set, (*settings, f"{ef_setting} = {ef}")))


def _run_plan(plan: Plan, query_count: int | None = None) -> PassResult:
    sample = plan.run(math.inf, query_count)
    return PassResult(sample.ids, sample.seconds * len(sample.ids))


@contextmanager
def _pin_to_one_core(members: Sequence[HostedIndex]) -> Iterator[None]:
    """Run new clients and backends on one core, since a round trip between two cores takes longer."""
    with paired_timing.pin_with_servers([member.host.get_postmaster_pid() for member in members]):
        yield


def _find_plan_violations(nodes: str, member: HostedIndex) -> list[str]:
    return [] if f"({member.index.system})" in nodes else [f"{member.system} does not use its index"]


@dataclass
class _IndexBenchmark:
    """Measures the parts of `subject`, which the report calls `label`.

    `known_points` has the points of every curve on this data set, so that no recall is measured twice.
    """

    setup: Setup
    config: RunConfig
    subject: HostedIndex
    label: str
    release: HostedIndex | None
    known_points: dict[tuple[str, ...], dict[int, CurvePoint]]
    _violations: list[str] = field(default_factory=list)

    def _list_members(self, with_pgvector: bool = False) -> list[HostedIndex]:
        has_pgvector = with_pgvector and BASELINE in self.config.systems
        return [self.subject, *filter(None, [self.release]), *([self.setup.pgvector_index] if has_pgvector else [])]

    def _make_trial(self, part: str, metrics: dict[str, float], **notes: str) -> Trial:
        trial = Trial(self.subject.index.system, part, metrics, self.label, notes=notes)
        log_progress(f"  {compact_tables.format_progress_line(trial)}")
        return trial

    def _make_cost_trials(self, part: str, costs: dict[str, float]) -> Iterator[Trial]:
        """Yield a trial for each baseline in `costs`, which are by system, or one trial if it has none."""
        baselines = {system: cost for system, cost in costs.items() if system != VSEARCH}
        for system, cost in baselines.items():
            yield self._make_trial(part, {"cost": costs[VSEARCH], "baseline_cost": cost}, baseline=system)
        if not baselines:
            yield self._make_trial(part, {"cost": costs[VSEARCH]})

    def _make_comparison_trials(self, part: str, comparisons: list[Comparison]) -> list[Trial]:
        trials = []
        for comparison in comparisons:
            metrics = asdict(comparison.subject)
            notes = {"target": comparison.name, "violations": ", ".join(self._violations)}
            if comparison.baseline:
                metrics |= {f"baseline_{name}": value for name, value in asdict(comparison.baseline).items()}
                notes["baseline"] = metrics.pop("baseline_system")
            del metrics["system"]
            trials.append(self._make_trial(part, metrics, **notes))
        self._violations.clear()
        return trials

    def measure_size(self) -> Iterator[Trial]:
        sizes = {member.system: member.row_bytes for member in self._list_members()}
        if BASELINE in self.config.systems:
            sizes |= {f"{BASELINE} {name}": size for name, size in self.setup.pgvector_row_bytes.items()}
        return self._make_cost_trials(SIZE, sizes)

    def measure_build(self) -> Iterator[Trial]:
        members = self._list_members()
        seconds = {member.system: member.index.entry.build_seconds for member in members}
        for _, member in product(range(1, min(self.config.passes, MAX_BUILD_PASSES)), members):
            seconds[member.system] = min(seconds[member.system], indexes.time_new_build(member.host.db, member.index))
        return self._make_cost_trials(BUILD, seconds)

    def _make_search(
        self,
        key: tuple[str, ...],
        search: Callable[[int], PassResult],
        query_set: QuerySet,
        max_ef: int,
        measure_cost: Callable[[CurvePoint], float] | None = None,
        with_defaults: bool = False,
    ) -> SystemSearch:
        """Return the search of the system key[0]. By default, the cost is the time of `search`."""
        known_points = self.known_points[key]

        def measure_point(ef: int) -> CurvePoint:
            if ef not in known_points:
                known_points[ef] = search(ef).to_point(ef, query_set.truth)
            return known_points[ef]

        return SystemSearch(
            key[0],
            RecallCurve(measure_point, query_set.k, max_ef, precision=MAX_BRACKET_RATIO),
            measure_cost or (lambda point: search(point.ef).seconds / len(query_set.queries)),
            measure_point(DEFAULT_EF) if with_defaults else None,
        )

    def _make_pgvector_search(self, connection: SystemConnection, part: str) -> SystemSearch:
        """pgvector's recall does not depend on the select list, and a timed pass runs only for --box seconds."""
        query_set = _get_query_set(self.setup, part, connection.index.column_type)
        get_plan = _make_plan(connection, query_set)

        def measure_seconds(point: CurvePoint) -> float:
            sample = get_plan(point.ef).run(math.inf, math.ceil(self.config.time_budget * point.qps))
            if f"({BASELINE})" not in sample.nodes:
                raise BenchError(f"the planner does not use pgvector's index: {sample.nodes}")
            return sample.seconds

        max_ef = METHODS[BASELINE].max_ef
        return self._make_search((BASELINE,), lambda ef: _run_plan(get_plan(ef)), query_set, max_ef, measure_seconds)

    def _make_plan_search(self, member: HostedIndex, connection: SystemConnection, part: str) -> SystemSearch:
        if member.system == BASELINE:
            return self._make_pgvector_search(connection, part)
        query_set = _get_query_set(self.setup, part)
        get_plan = _make_plan(connection, query_set)
        if member is self.subject:
            get_plan(DEFAULT_EF).warm_up_feedback(math.inf)
            sample = get_plan(DEFAULT_EF).run(math.inf, min(CHECKED_ROWS // query_set.k, len(query_set.queries)))
            self._violations += sample.evaluation.find_violations(0)
        self._violations += _find_plan_violations(get_plan(DEFAULT_EF).run(math.inf, 1).nodes, member)
        return self._make_search(
            _get_curve_key(member, part), lambda ef: _run_plan(get_plan(ef)), query_set, MAX_EF, with_defaults=True
        )

    def _make_lateral_search(self, member: HostedIndex, connection: SystemConnection, part: str) -> SystemSearch:
        query_set = _get_query_set(self.setup, part)
        if member is self.subject:
            _make_plan(connection, query_set)(DEFAULT_EF).warm_up_feedback(math.inf)
        table = member.host.db.load_queries_table(query_set.truth.data, DEFAULT_COLUMN_TYPE)
        join = LateralJoin(connection, table, len(query_set.queries))
        self._violations += _find_plan_violations(join.nodes, member)
        return self._make_search(_get_curve_key(member, part), join.search, query_set, MAX_EF, with_defaults=True)

    def _make_symphonyqg_search(self) -> SystemSearch:
        query_set, search = self.setup.get_query_set(K), self.setup.symphonyqg_search
        return self._make_search(
            (SYMPHONYQG,),
            lambda ef: reference_libraries.time_search(search, query_set.queries, ef),
            query_set,
            ReferenceLibrary.max_ef,
        )

    def measure_queries(self, parts: Sequence[str]) -> Iterator[Trial]:
        members = self._list_members(with_pgvector=any(map(_has_pgvector, parts)))
        for member in members:
            member.host.db.execute("CHECKPOINT")
        with ExitStack() as stack:
            stack.enter_context(_pin_to_one_core(members))
            connections = [
                (member, stack.enter_context(member.host.enter(plans.open_connection(member.host.db, member.index))))
                for member in members
            ]
            for part in parts:
                is_lateral = _get_kind(part) == LATERAL
                make_search = self._make_lateral_search if is_lateral else self._make_plan_search
                subject, *baselines = (
                    make_search(member, connection, part)
                    for member, connection in connections
                    if member.system != BASELINE or _has_pgvector(part)
                )
                if is_lateral and SYMPHONYQG in self.config.systems:
                    baselines.append(self._make_symphonyqg_search())
                targets = TARGET_RECALLS if is_lateral or _has_pgvector(part) else TARGET_RECALLS[:1]
                comparisons = equal_recall.compare_systems(subject, baselines, targets, self.config.passes)
                yield from self._make_comparison_trials(part, comparisons)

    def measure_inserts(self) -> Iterator[Trial]:
        members, rows = self._list_members(with_pgvector=True), insert.get_new_rows(self.setup.data)
        hosts = {member.host.db: member.host for member in members}
        for variant, open_writer in insert.WRITERS.items():
            seconds: dict[str, float] = defaultdict(float)
            with ExitStack() as stack:
                clones = {db: stack.enter_context(host.enter(db.clone())) for db, host in hosts.items()}
                for clone in clones.values():
                    clone.execute("CHECKPOINT")
                stack.enter_context(_pin_to_one_core(members))
                for batch, member in product(np.array_split(rows, INSERT_BATCH_COUNT), members):
                    with member.host.enter(open_writer(clones[member.host.db], member.index, batch)) as write:
                        start = time.perf_counter()
                        write()
                        seconds[member.system] += (time.perf_counter() - start) / len(rows)
            yield from self._make_cost_trials(f"{INSERT}/{variant}", seconds)

    def _make_cold_search(self, member: HostedIndex, connection: SystemConnection, part: str) -> SystemSearch:
        query_set = _get_query_set(self.setup, part)
        get_plan = _make_plan(connection, query_set)
        # Nothing evaluates the results of this plan, so it needs no ground truth of its own.
        data = replace(self.setup.data, queries=self.setup.data.rows[:FILL_QUERIES])
        fill_plan = _make_plan(connection, replace(query_set, truth=replace(query_set.truth, data=data)))(FILL_EF)

        def count_reads(point: CurvePoint) -> float:
            reads, query_count = block_reads.count_reads_with_full_cache(get_plan(point.ef), fill_plan)
            return float(reads.sum() / query_count)

        key = _get_curve_key(member, part.replace(COLD, PGVECTOR_KIND))
        return self._make_search(key, lambda ef: _run_plan(get_plan(ef)), query_set, MAX_EF, count_reads)

    def measure_block_reads(self, parts: Sequence[str]) -> Iterator[Trial]:
        assert self.release
        size_bytes = self.release.host.db.get_relation_size(self.release.index.name) // COLD_DIVISOR
        with ExitStack() as stack:
            connections = []
            for member in self._list_members():
                db = member.host.db
                stack.enter_context(member.host.enter(server.override_shared_buffers(db, size_bytes)))
                session = stack.enter_context(member.host.enter(client.start_client(db.name)))
                connections.append((member, SystemConnection(member.index, db.name, session)))
            for part in parts:
                subject, release = (self._make_cold_search(*connection, part) for connection in connections)
                comparisons = equal_recall.compare_systems(subject, [release], TARGET_RECALLS[:1], 1)
                yield from self._make_comparison_trials(part, comparisons)

    def measure_parts(self, parts: Sequence[str]) -> Iterator[Trial]:
        if SIZE in parts:
            yield from self.measure_size()
        if BUILD in parts:
            yield from self.measure_build()
        if timed_parts := [part for part in parts if _get_kind(part) in (*LIMITS, FILTER, LATERAL)]:
            yield from self.measure_queries(timed_parts)
        if INSERT in parts:
            yield from self.measure_inserts()
        if cold_parts := [part for part in parts if _get_kind(part) == COLD]:
            yield from self.measure_block_reads(cold_parts)


def _has_pgvector(part: str) -> bool:
    return _get_kind(part) == PGVECTOR_KIND


def _get_curve_key(member: HostedIndex, part: str) -> tuple[str, ...]:
    return member.system, member.index.system, member.index.entry.options, part


def _get_options(config: RunConfig, index_name: str) -> str:
    return ",".join(filter(None, (config.index_options, BITS_OPTIONS.get(index_name))))


def _find_default_bits(setup: Setup, config: RunConfig, method: str) -> str | None:
    """Return the key of BITS_OPTIONS whose index alone has the size of the default index, on a sample of the rows."""
    sample, sizes = setup.data.take_rows(BITS_PROBE_ROWS), {}
    for name in (DEFAULT_INDEX, *BITS_OPTIONS):
        with setup.build_index(VSEARCH, method, _get_options(config, name), sample) as built:
            sizes[name] = built.row_bytes
    matches = [name for name in BITS_OPTIONS if sizes[name] == sizes[DEFAULT_INDEX]]
    return matches[0] if len(matches) == 1 else None


def merge_default_parts(parts: dict[str, list[str]], default_bits: str | None) -> dict[str, list[str]]:
    """Return `parts` with those of the index `default_bits` moved to DEFAULT_INDEX, which is the same index."""
    merged = list(dict.fromkeys(parts[DEFAULT_INDEX] + parts.get(default_bits or "", [])))
    return {name: selected for name, selected in parts.items() if name != default_bits} | {DEFAULT_INDEX: merged}


def _measure_method(setup: Setup, config: RunConfig, method: str, parts: dict[str, list[str]]) -> Iterator[Trial]:
    labels = {name: _get_options(config, name) or DEFAULT_INDEX for name in parts}
    if DEFAULT_INDEX in parts and len(parts) > 1 and (default_bits := _find_default_bits(setup, config, method)):
        parts = merge_default_parts(parts, default_bits)
        labels[DEFAULT_INDEX] += f", {BITS_OPTIONS[default_bits]}"
    known_points: dict[tuple[str, ...], dict[int, CurvePoint]] = defaultdict(dict)
    with ExitStack() as stack:
        release = stack.enter_context(setup.build_index(RELEASE, method, "")) if RELEASE in config.systems else None
        for name, index_parts in parts.items():
            with setup.build_index(VSEARCH, method, _get_options(config, name)) as subject:
                benchmark = _IndexBenchmark(setup, config, subject, labels[name], release, known_points)
                yield from benchmark.measure_parts(index_parts)


def _prepare_baselines(setup: Setup, systems: Sequence[str], parts: set[str]) -> None:
    """Make everything that `parts` need and that --keep reuses."""
    setup.host.db.load_table(setup.data, VSEARCH, DEFAULT_COLUMN_TYPE)
    if RELEASE in systems:
        setup.release_host.db.load_table(setup.data, VSEARCH, DEFAULT_COLUMN_TYPE)
    for part in sorted(parts - {SIZE, BUILD, INSERT}):
        _get_query_set(setup, part)
        if BASELINE in systems and _has_pgvector(part):
            _get_query_set(setup, part, setup.pgvector_index.index.column_type)
        if SYMPHONYQG in systems and _get_kind(part) == LATERAL:
            _ = setup.symphonyqg_search
    if BASELINE in systems and parts & {SIZE, INSERT}:
        _ = setup.pgvector_row_bytes


def run_workload(context: WorkloadContext) -> Case:
    config = context.config
    if not set(config.methods) <= set(GRAPH_METHODS):
        raise BenchError(f"{NAME} accepts only --methods {','.join(GRAPH_METHODS)}")
    parts = select_parts(context.data.name, config)
    with ExitStack() as stack:
        setup = Setup(stack, context)
        _prepare_baselines(setup, config.systems, {part for selected in parts.values() for part in selected})
        trials = (trial for name in config.vsearch_methods for trial in _measure_method(setup, config, name, parts))
        case = context.collect_and_save_case(NAME, trials, len(setup.data.rows))
    context.db.reconnect()  # The part COLD restarts the server.
    return case
