"""The large workloads: builds with a parallel worker, with little memory, or with ten times the rows."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from vbench.datasets import ground_truth
from vbench.measure import plans
from vbench.measure.context import VSEARCH, WorkloadContext
from vbench.measure.plans import Plan
from vbench.measure.query_set import QuerySet
from vbench.measure.results import BASELINE, Case, Trial
from vbench.progress import log_progress
from vbench.report import markdown, size_tables
from vbench.systems import indexes
from vbench.systems.environment import MEMORY_MB

LARGE_MEMORY_MB = MEMORY_MB // 3
# Recall is measured on the queries that fit in this multiple of the time budget.
RECALL_BUDGET_FACTOR = 25


@dataclass(frozen=True)
class BuildConfig:
    """The settings of one build, which indexes 1 / `row_divisor` of the rows."""

    processes: int = 1
    memory_mb: int = LARGE_MEMORY_MB
    row_divisor: int = 1


# In each workload, the second build is compared with the first.
PARALLEL_BUILDS = {"1-process": BuildConfig(), "2-processes": BuildConfig(2)}
MEMORY_BUILDS = {"large_memory": BuildConfig(2), "256MB": BuildConfig(2, 256)}
ROW_COUNT_BUILDS = {"tenth": BuildConfig(2, row_divisor=10), "all": BuildConfig(2)}


def _run_trial(context: WorkloadContext, method: str, configuration: str, build: BuildConfig) -> Trial:
    db, data = context.db, context.data.take_rows(len(context.data.rows) // build.row_divisor)
    query_set = QuerySet(ground_truth.load_or_compute(data, context.metric))
    db.load_table(data, VSEARCH, context.default_column_type)
    db.reconnect()  # A new backend has no memory allocated by earlier statements.
    db.execute(f"SET max_parallel_maintenance_workers = {build.processes - 1}")
    db.execute(f"SET maintenance_work_mem = '{build.memory_mb}MB'")
    with (
        context.build_on_shared_table(data, context.metric, method, context.default_column_type) as index,
        plans.open_connection(db, index) as connection,
    ):
        plan = Plan("", connection, query_set, ("enable_seqscan = off",))
        evaluation = plan.run(RECALL_BUDGET_FACTOR * context.config.time_budget).evaluation
        violations = evaluation.find_violations(indexes.get_target_recall(db, index))
    db.reconnect()  # Restores the default settings for later builds.
    entry = index.entry
    metrics = asdict(evaluation) | {f"peak_{name}": value for name, value in entry.build_peaks.items()}
    metrics |= {"seconds": entry.build_seconds, "table_rows": entry.row_count, "size": entry.index_bytes}
    metrics |= {"memory_setting": build.memory_mb * 2**20}
    return Trial(method, configuration, metrics, entry.options, notes={"violations": ", ".join(violations)})


def _run_trials(
    context: WorkloadContext, builds: dict[str, BuildConfig], with_baseline: bool = False, passes: int = 1
) -> Iterator[Trial]:
    configurations, baseline = context.config.select_configurations(builds), {}
    if with_baseline and BASELINE in context.supported_systems:
        entry = context.get_index(BASELINE, context.default_column_type).entry
        baseline = {"baseline_seconds": entry.build_seconds, "baseline_reused": entry.reused}
    trials: list[Trial] = []
    for method in context.config.vsearch_methods:
        rounds = [
            [_run_trial(context, method, configuration, builds[configuration]) for configuration in configurations]
            for _ in range(passes)
        ]
        for attempts in zip(*rounds, strict=True):
            trials.append(trial := min(attempts, key=lambda attempt: attempt.metrics["seconds"]))
            trial.metrics |= baseline
            log_progress(f"  {markdown.format_progress_line(trial, size_tables.format_build_row(trial, trials))}")
            yield trial


def run_parallel_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case(
        "large-parallel", _run_trials(context, PARALLEL_BUILDS, with_baseline=True, passes=context.config.passes)
    )


def run_memory_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("large-memory", _run_trials(context, MEMORY_BUILDS))


def run_rows_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("large-rows", _run_trials(context, ROW_COUNT_BUILDS))
