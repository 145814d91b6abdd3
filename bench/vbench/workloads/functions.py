"""The functions workload: times the distance operators and the functions that `reports` does not."""

from collections.abc import Iterator

from vbench.datasets.dataset import Dataset
from vbench.measure.context import VSEARCH, WorkloadContext
from vbench.measure.results import Case, IndexResult, Trial
from vbench.systems import column_types, indexes
from vbench.systems.indexes import GRAPH_METHODS, SCAN_METHODS, Index

TINY_ROWS = 1000
# The approximate number of rows that one pass of table scans reads.
SCANNED_ROWS = 500_000
FORECAST_GROWTH_FACTOR = 10
ARRAY_TYPE, VECTOR_TYPE = "real[]", "vector"


def _make_calls(index: Index, data: Dataset) -> dict[str, str]:
    """Return the FROM clause of each call, by its label in the report. The last call modifies the index."""
    name, query = f"'{index.name}'", column_types.format_literal(index.column_type, data.queries[0])

    def make_call(function: str, *arguments: str) -> dict[str, str]:
        options = ", ".join(argument for argument in arguments if "=>" in argument)
        return {f"{function} {options}".strip(): f"{function}({', '.join((name, *arguments))})"}

    calls = {
        "vsearch_indexes": f"vsearch_indexes WHERE index = {name}::regclass",
        "vsearch_query_lid": f"vsearch_query_lid('{index.table}', 'embedding', {query}, metric => '{index.metric}')",
    }
    calls |= make_call("vsearch_check") | make_call("vsearch_check", "heap => false")
    if index.system in GRAPH_METHODS:
        calls |= make_call("vsearch_recommend_ef")
        calls |= make_call("vsearch_recommend_ef", f"n_rows => {FORECAST_GROWTH_FACTOR * len(data.rows)}")
        for function in ("vsearch_scaling", "vsearch_scaling_fit", "vsearch_cost_model", "vsearch_advise"):
            calls |= make_call(function)
    elif index.system in SCAN_METHODS:
        calls |= make_call("vsearch_recall") | make_call("vsearch_etar_head", query)
    else:
        calls |= (
            make_call("vsearch_recall")
            | make_call("vsearch_linf_coordinates")
            | make_call("vsearch_linf_nearest", query)
        )
    return calls | make_call("vsearch_calibrate")


def _time_functions(context: WorkloadContext, data: Dataset, method: str) -> Iterator[Trial]:
    with context.build_on_shared_table(data, context.metric, method, context.default_column_type) as index:
        context.db.prewarm(index.table, index.name)
        for label, source in _make_calls(index, data).items():
            seconds = context.db.time_statement(f"SELECT * FROM {source}")
            yield context.make_trial(index, label, {"rows": len(data.rows), "seconds": seconds})


def _time_operator(context: WorkloadContext, data: Dataset, metric: str) -> Trial:
    metrics: dict[str, float] = {"rows": len(data.rows)}
    queries = data.queries[: max(SCANNED_ROWS // len(data.rows), 1)]
    for column_type in (ARRAY_TYPE, VECTOR_TYPE):
        table = context.db.load_table(data, VSEARCH, column_type)
        unindexed = Index("", table, column_type, metric, IndexResult(VSEARCH, column_type, len(data.rows), 0))
        with indexes.open_table_scan(context.db, unindexed, queries) as scan:
            metrics[column_type] = min(scan() for _ in range(context.config.passes))
    return context.make_trial(unindexed, column_types.OPERATORS[metric], metrics)


def get_operator_metrics(context_metric: str) -> list[str]:
    """Return the metrics whose operators are timed. L-infinity is measured in a separate context."""
    if context_metric == "linf":
        return ["linf"]
    return [metric for metric in column_types.OPERATORS if metric not in ("linf", *column_types.BIT_METRICS)]


def _run_trials(context: WorkloadContext) -> Iterator[Trial]:
    for row_count in sorted({min(TINY_ROWS, len(context.data.rows)), len(context.data.rows)}):
        data = context.data.take_rows(row_count)
        for metric in get_operator_metrics(context.metric):
            yield _time_operator(context, data, metric)
        for method in context.config.vsearch_methods:
            yield from _time_functions(context, data, method)


def run_workload(context: WorkloadContext) -> Case:
    return context.collect_and_save_case("functions", _run_trials(context))
