"""The plans that settings can force on vsearch's table, which show whether the planner chose well."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from vbench.measure import baseline_plans
from vbench.measure.context import WorkloadContext
from vbench.measure.plans import Plan, Sample, SystemConnection
from vbench.systems import indexes
from vbench.systems.database import Database

STRATEGY_SETTING = "vsearch.filter_strategy"
STRATEGIES = ("search", "prefilter", "exact", "off")
PLANNER_SETTINGS = ("enable_seqscan", "enable_indexscan", "enable_bitmapscan", "enable_sort")
JOIN_SETTINGS = ("enable_nestloop", "enable_hashjoin")


@contextmanager
def create_btrees(db: Database, connections: Sequence[SystemConnection], column: str | None) -> Iterator[None]:
    """Create a B-tree on `column` of each connection's table for the block, unless `column` is None."""
    names = {f"{connection.index.table}_btree": connection.index.table for connection in connections}
    drop = f"DROP INDEX IF EXISTS {', '.join(names)}"
    db.execute(drop)  # A run that was killed may have left them in a kept cluster.
    for name, table in names.items() if column else ():
        db.execute(f"CREATE INDEX {name} ON {table} ({column})")
        db.prewarm(table, name)
    yield
    db.execute(drop)


def _generate_forced_plans(default: Plan, has_btree: bool) -> Iterator[Plan]:
    """Yield the plans that settings can force, omitting those identical to `default` or to an earlier one."""
    choices: list[tuple[str, ...]] = [(f"{name} = off",) for name in PLANNER_SETTINGS + JOIN_SETTINGS]
    choices += [(f"{STRATEGY_SETTING} = {value}",) for value in STRATEGIES] + [
        (f"{STRATEGY_SETTING} = off", "enable_sort = off")
    ]
    forced = baseline_plans.make_exact_plans(default.connection, default.query_set, has_btree)
    forced += [
        replace(default, name=f"exact, {name} = off", settings=(f"{name} = off",), hide_index=True)
        for name in JOIN_SETTINGS
    ]
    forced += [replace(default, name=", ".join(settings), settings=settings) for settings in choices]
    seen = {default.get_fingerprint()}
    for plan in forced:
        # The top-k node may read its setting only at execution time, so EXPLAIN does not distinguish these plans.
        key = (*plan.get_fingerprint(), *(setting for setting in plan.settings if setting.startswith(STRATEGY_SETTING)))
        if key not in seen:
            seen.add(key)
            yield plan


def find_best_forced_plan(context: WorkloadContext, default: Sample, has_btree: bool) -> Sample | None:
    """Return the fastest forced plan with correct results, or None if all are clearly slower than `default`."""
    time_budget, target = (
        context.config.time_budget,
        indexes.get_target_recall(context.db, default.plan.connection.index),
    )
    forced = _generate_forced_plans(default.plan, has_btree)
    for screened in baseline_plans.screen_plans(forced, time_budget, default.seconds):
        if screened.seconds < baseline_plans.SCREEN_MARGIN * default.seconds:
            sample = screened.plan.run(time_budget)
            if not sample.evaluation.find_violations(target):
                return sample
    return None
