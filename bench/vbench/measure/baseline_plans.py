"""The best plans available without vsearch: exact scans, and pgvector's index tuned to a recall."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from vbench import BenchError, K
from vbench.measure.curves import CurvePoint
from vbench.measure.min_ef import RecallCurve
from vbench.measure.plans import Plan, Sample, SystemConnection
from vbench.measure.query_set import QuerySet
from vbench.measure.results import BASELINE
from vbench.systems.indexes import METHODS

# pgvector is tuned to at most this recall, even if vsearch's recall is 1.
MAX_TARGET_RECALL = 0.995
# A plan is screened for at least the time in which the plan that it is compared with runs this many queries.
MIN_SCREEN_QUERIES = 10
# The minimum fraction of the time budget for screening a plan.
SCREEN_FRACTION = 0.125
# A plan is timed in full unless screening finds it slower than the other plan by this factor.
SCREEN_MARGIN = 1.2
# A plan that is slower than another by this factor cannot become faster through a different ef or protocol.
MAX_SLOWDOWN = 4
DEFAULT_EF = 40

# Excludes planning and JIT compilation from the baseline's time.
LOW_OVERHEAD_SETTINGS = ("plan_cache_mode = force_generic_plan", "jit = off")
# strict_order does the same search and then discards out-of-order rows, so it is never better. The limits are at their
# maximum, so that no result is truncated.
ITERATIVE_SCAN_SETTINGS = (
    "hnsw.iterative_scan = relaxed_order",
    f"hnsw.max_scan_tuples = {2**31 - 1}",
    "hnsw.scan_mem_multiplier = 1000",
)
SCAN_SETTINGS = {"seq scan": "enable_seqscan", "btree": "enable_indexscan", "btree bitmap": "enable_bitmapscan"}


def make_exact_plans(
    connection: SystemConnection, query_set: QuerySet, has_btree: bool, settings: tuple[str, ...] = ()
) -> list[Plan]:
    """Return the plans that do not use the vector index, with the one likely to be fastest first."""
    names = list(reversed(SCAN_SETTINGS)) if has_btree else ["seq scan"]
    others = {name: [f"{setting} = off" for kind, setting in SCAN_SETTINGS.items() if kind != name] for name in names}
    return [Plan(name, connection, query_set, (*settings, *others[name]), hide_index=True) for name in names]


def screen_plans(plans: Iterable[Plan], time_budget: float, baseline_seconds: float) -> list[Sample]:
    """Return a short sample of each of `plans`, fastest first."""
    seconds = max(SCREEN_FRACTION * time_budget, MIN_SCREEN_QUERIES * baseline_seconds)
    return sorted((plan.run(seconds, cancel=True) for plan in plans), key=lambda sample: sample.seconds)


def find_best_exact_plan(
    connection: SystemConnection, query_set: QuerySet, has_btree: bool, time_budget: float
) -> Sample:
    first, *others = make_exact_plans(connection, query_set, has_btree, LOW_OVERHEAD_SETTINGS)
    sample = first.run(time_budget)
    faster = [other for other in screen_plans(others, time_budget, sample.seconds) if other.seconds < sample.seconds]
    return faster[0].plan.run(time_budget) if faster else sample


class _TooSlowError(Exception):
    pass


def tune_ef(probe: Callable[[int], CurvePoint], target: float, baseline_seconds: float, k: int = K) -> tuple[int, bool]:
    """Return (the fastest ef that reaches `target`, True), or (the last ef probed, False).

    The search stops at an ef that is below the target recall and already slower than `baseline_seconds`.
    """
    probed: list[CurvePoint] = []
    max_ef = METHODS[BASELINE].max_ef

    def measure(ef: int) -> CurvePoint:
        probed.append(point := probe(ef))
        if point.recall < target and point.seconds[0] > baseline_seconds:
            raise _TooSlowError
        return point

    with suppress(_TooSlowError):
        RecallCurve(measure, min(k, K), max_ef).find_min_ef(target)
    # An iterative scan may be faster with a few large batches than with many small ones.
    default_ef = min(max(k, DEFAULT_EF), max_ef)
    if probed[0].seconds[0] < MAX_SLOWDOWN * baseline_seconds and all(point.ef < default_ef for point in probed):
        probed.append(probe(default_ef))
    sufficient = [point for point in probed if point.recall >= target]
    return (min(sufficient, key=lambda point: point.seconds).ef, True) if sufficient else (probed[-1].ef, False)


class PgvectorTuner:
    """Tunes hnsw.ef_search for one query set. Samples are cached and reused for every target recall."""

    def __init__(self, plan: Plan, time_budget: float) -> None:
        self._plan = replace(plan, settings=(*LOW_OVERHEAD_SETTINGS, "enable_sort = off", *plan.settings))
        self._time_budget = time_budget
        self._samples: dict[int, Sample] = {}

    def _run_sample(self, ef: int, baseline_seconds: float | None) -> Sample:
        plan = replace(self._plan, name=f"ef {ef}", settings=(*self._plan.settings, f"hnsw.ef_search = {ef}"))
        sample = (
            plan.run(max(self._time_budget, 2 * MIN_SCREEN_QUERIES * baseline_seconds), cancel=True)
            if baseline_seconds
            else plan.run(self._time_budget)
        )
        if f"({BASELINE})" not in sample.nodes:
            raise BenchError(f"the planner does not use pgvector's index: {sample.nodes}")
        return sample

    def tune(self, recall: float, baseline_seconds: float | None = None) -> tuple[Sample, bool]:
        """Return the sample at the ef that tune_ef() selects, and whether it reaches `recall`."""

        def probe(ef: int) -> CurvePoint:
            if ef not in self._samples:
                self._samples[ef] = self._run_sample(ef, baseline_seconds)
            return CurvePoint(ef, self._samples[ef].evaluation.recall, [self._samples[ef].seconds])

        ef, reached = tune_ef(
            probe, min(recall, MAX_TARGET_RECALL), baseline_seconds or float("inf"), self._plan.query_set.k
        )
        return self._samples[ef], reached


def select_best_plans(
    exact_sample: Sample, tuner: PgvectorTuner | None, recall: float
) -> tuple[dict[str, Sample], dict[str, str]]:
    """Return the samples to time and notes, by plan name.

    The exact plan is always included. The iterative scan is replaced by a note if it is too slow or inaccurate.
    """
    if tuner is None:
        return {"exact": exact_sample}, {}
    sample, reached = tuner.tune(recall, exact_sample.seconds)
    if reached and sample.seconds < SCREEN_MARGIN * exact_sample.seconds:
        return {"exact": exact_sample, "iterative": sample}, {}
    summary = f"{1000 * sample.seconds:.2f} ms, recall {sample.evaluation.recall:.3f} on {len(sample.ids)}"
    return {"exact": exact_sample}, {"iterative": f"stopped at {sample.plan.name}: {summary}"}
