"""The joins workload: a filter that comes from another table, compared with every plan that can be forced.

The table `grants` lists the groups of rows that each user may read. A configuration has one user.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, product

import numpy as np

from vbench.datasets import filter_labels, ground_truth, tenant_labels
from vbench.datasets.dataset import Dataset
from vbench.measure import forced_plans, plans
from vbench.measure.context import WorkloadContext
from vbench.measure.plans import Plan, SystemConnection
from vbench.measure.query_set import QuerySet
from vbench.measure.results import Case, Trial
from vbench.progress import log_progress
from vbench.report import markdown, tenant_tables
from vbench.systems.database import Database

DOCUMENT, KEY = "document", "key"
# The selectivity of one group in the joined column. Only for KEY is that column a key of the index.
GROUP_SELECTIVITIES = {DOCUMENT: "0.01%", KEY: "1%"}
NO_ROWS = "0%"
# The number of users who each have one of the groups, in addition to the users of the configurations.
OTHER_USER_COUNT = 10_000
POLICY = "policy"
USER_SETTING = "vbench.user_id"
# It can read every table, but row-level security applies to it.
READER_ROLE = "pg_read_all_data"
# The JOIN clause and the WHERE clause of each form. The policy's condition on $2 only gives that parameter its type.
FORMS = {
    "join": ("JOIN grants ON group_id = {column}", "user_id = $2::int"),
    "exists": ("", "EXISTS (SELECT FROM grants WHERE group_id = {column} AND user_id = $2::int)"),
    POLICY: ("", "$2::int IS NOT NULL"),
}
# This form is planned for each query, with the statistics of its user. The others have generic plans.
CUSTOM_PLAN_FORM = "join"
# The fraction of the rows that each user may read. A user's id is its index in this list.
SELECTIVITIES = [*filter_labels.GROUP_COUNTS, NO_ROWS]


def count_granted_groups(unit: str, selectivity: str) -> int:
    if selectivity == NO_ROWS:
        return 0
    return filter_labels.GROUP_COUNTS[GROUP_SELECTIVITIES[unit]] // filter_labels.GROUP_COUNTS[selectivity]


@dataclass(frozen=True)
class Configuration:
    unit: str
    kind: str
    selectivity: str
    form: str

    def __str__(self) -> str:
        return f"{self.unit}/{self.kind}/{self.selectivity}/{self.form}"

    @property
    def column(self) -> str:
        return filter_labels.get_column_name(GROUP_SELECTIVITIES[self.unit], self.kind)

    @property
    def user_id(self) -> int:
        return SELECTIVITIES.index(self.selectivity)


CONFIGURATIONS = {
    str(configuration): configuration
    for parts in product(GROUP_SELECTIVITIES, (filter_labels.RANDOM, *tenant_labels.DISTANCES), SELECTIVITIES, FORMS)
    if count_granted_groups((configuration := Configuration(*parts)).unit, configuration.selectivity)
    or (configuration.selectivity, configuration.kind) == (NO_ROWS, filter_labels.RANDOM)
}


def make_query_set(data: Dataset, metric: str, configuration: Configuration) -> QuerySet:
    """Return the queries of the configuration's user, who may read the groups with the lowest labels."""
    is_granted = data.labels[configuration.column] < count_granted_groups(configuration.unit, configuration.selectivity)
    if configuration.kind == filter_labels.RANDOM:
        data = data.with_queries(data.queries[:: tenant_labels.QUERY_DIVISOR])
    else:
        data = tenant_labels.select_queries(data, metric, data.rows[is_granted], configuration.kind)
    ones = np.ones(len(data.queries), np.int64)
    query_set = (
        filter_labels.make_group_query_set(data, metric, is_granted.astype(np.int64), ones)
        if is_granted.any()
        else QuerySet(
            ground_truth.load_or_compute(data, metric),
            matching_counts=0 * ones,
            passes_filter=lambda ids: is_granted[ids],
        )
    )
    join, where = (clause.format(column=configuration.column) for clause in FORMS[configuration.form])
    return replace(query_set, join=join, where=where, values=configuration.user_id * ones)


@contextmanager
def _create_grants(db: Database, table: str, unit: str, column: str) -> Iterator[None]:
    """Create the table `grants` for the block, and a policy on `table` that reads it."""
    drop = f"DROP TABLE IF EXISTS grants CASCADE; ALTER TABLE {table} DISABLE ROW LEVEL SECURITY"
    db.execute(drop)  # A run that was killed may have left them in a kept cluster.
    db.execute("CREATE TABLE grants (user_id int, group_id int, PRIMARY KEY (user_id, group_id))")
    for user_id, selectivity in enumerate(SELECTIVITIES):
        db.execute(
            f"INSERT INTO grants SELECT {user_id}, generate_series(0, {count_granted_groups(unit, selectivity) - 1})"
        )
    group_count = filter_labels.GROUP_COUNTS[GROUP_SELECTIVITIES[unit]]
    db.execute(
        f"INSERT INTO grants SELECT {len(SELECTIVITIES)} + i, i % {group_count}"
        f" FROM generate_series(1, {OTHER_USER_COUNT}) i"
    )
    db.execute("VACUUM ANALYZE grants")
    db.execute(
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY granted ON {table} USING"
        f" ({column} IN (SELECT group_id FROM grants WHERE user_id = current_setting('{USER_SETTING}')::int))"
    )
    yield
    db.execute(drop)


def _run_trial(
    context: WorkloadContext, data: Dataset, connection: SystemConnection, configuration: Configuration
) -> Trial:
    settings = [f"plan_cache_mode = force_{'custom' if configuration.form == CUSTOM_PLAN_FORM else 'generic'}_plan"]
    if configuration.form == POLICY:
        settings += [f"{USER_SETTING} = {configuration.user_id}", f"role = {READER_ROLE}"]
    connection = replace(connection, settings=tuple(settings))
    plan = Plan("default", connection, make_query_set(data, context.metric, configuration))
    default = plan.run_for_recall(context.config.time_budget)
    forced = forced_plans.find_best_forced_plan(context, default, has_btree=True)
    trial = plans.compare_plans(context, str(configuration), default, {"forced": forced} if forced else {}, {})
    connection.session.execute("RESET ROLE")
    log_progress(f"  {markdown.format_progress_line(trial, tenant_tables.format_join_row(trial))}")
    return trial


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    db, data = context.db, filter_labels.add_labels(context.data, context.metric)
    configurations = [CONFIGURATIONS[name] for name in context.config.select_configurations(CONFIGURATIONS)]
    for method in context.config.vsearch_methods:
        for (unit, column), group in groupby(configurations, lambda item: (item.unit, item.column)):
            with (
                context.build_with_key(data, method, column if unit == KEY else "") as index,
                plans.open_connection(db, index) as connection,
                forced_plans.create_btrees(db, [connection], column),
                _create_grants(db, index.table, unit, column),
            ):
                db.execute("CHECKPOINT")
                # A new backend takes a page fault on each buffer, which a few slow queries would not amortize.
                warm_up = Plan("warm-up", connection, QuerySet(ground_truth.load_or_compute(data, context.metric)))
                warm_up.run(context.config.time_budget, len(data.queries))
                for configuration in group:
                    yield _run_trial(context, data, connection, configuration)


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("joins", _run_trials(context))
