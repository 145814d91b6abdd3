"""The workloads, with the default data sets, metrics, methods and query count of each."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vbench.datasets import dataset
from vbench.datasets.corpora import CORPORA, DOCS_QUERIES
from vbench.datasets.file_formats import FileContents
from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case
from vbench.systems.column_types import BIT_METRICS
from vbench.systems.feedback import WARMUP_QUERIES
from vbench.systems.indexes import GRAPH_METHODS, SCAN_METHODS, SUBSET_METHODS, VSEARCH_METHODS
from vbench.workloads import (
    build,
    churn,
    clients,
    cold,
    compact,
    copies,
    estimates,
    filters,
    forecast,
    functions,
    growth,
    insert,
    interfaces,
    joins,
    knn,
    large,
    linear,
    linf,
    live,
    pages,
    paper,
    reports,
    scan,
    scan_paper,
    stream,
    tenants,
    types,
    update,
    vacuum,
    zipf,
)

# Enough to distinguish a recall of 0.99 from 0.985.
RECALL_QUERIES = 2000
LIVE_QUERIES = WARMUP_QUERIES + RECALL_QUERIES
# Enough to distinguish 0.95 from 0.94, on data sets where each exact query reads gigabytes.
LARGE_QUERIES = 300
# Each query returns 50 rows, so few are enough to distinguish 0.95 from 0.94.
PAGED_QUERIES = 500
REAL_SETS = ("fashion", "sift", "minilm", "xlmr")
SCALING_SETS = (*REAL_SETS, "rand64")
GENERATED_SETS = tuple(scan_paper.EXPECTED_RESULTS)
SERIES_SETS = ("walk", "smooth", "spikes", "counts", "gaussian", "music")
LINF = ("linf",)
# These sets hold sparse vectors, which only a workload that lists them can read.
TERM_SETS = ("terms", "long-terms")
APPROXIMATE_METHODS = (*GRAPH_METHODS, *SCAN_METHODS)

# A metric, a query count and vsearch's methods.
WorkloadGroup = tuple[str, int, tuple[str, ...]]


@dataclass(frozen=True)
class Workload:
    """A workload's function and defaults, which the command line overrides.

    With `has_fixed_sets` or `has_fixed_methods`, the command line can only select among the defaults.
    """

    run: Callable[[WorkloadContext], Case]
    sets: tuple[str, ...] = ("minilm",)
    metrics: tuple[str, ...] = ("cosine",)
    query_count: int = 1000
    methods: tuple[str, ...] = GRAPH_METHODS
    has_fixed_sets: bool = False
    has_fixed_methods: bool = False
    supports_linf: bool = False
    allowed_metrics: tuple[str, ...] = ("l2", "cosine", "ip", "linf")


# In execution order. The timed read-only workloads come first, while the disk is idle.
WORKLOADS = {
    "knn": Workload(knn.run_workload, REAL_SETS, ("l2", "cosine")),
    "l1": Workload(types.run_l1_workload, ("sift", "minilm"), ("l1",), allowed_metrics=("l1",)),
    "bit": Workload(types.run_bit_workload, ("minilm", "xlmr"), BIT_METRICS, allowed_metrics=BIT_METRICS),
    "sparsevec": Workload(
        types.run_sparse_workload,
        TERM_SETS,
        ("cosine", "ip"),
        PAGED_QUERIES,
        has_fixed_sets=True,
        allowed_metrics=("l2", "cosine", "ip", "l1"),
    ),
    "clients": Workload(clients.run_workload),
    "filters": Workload(filters.run_workload, methods=APPROXIMATE_METHODS, supports_linf=True),
    "filters-keyed": Workload(filters.run_keyed_workload, methods=("hnsw_ps",)),
    "tenants": Workload(
        tenants.run_workload, ("docs",), query_count=DOCS_QUERIES, methods=APPROXIMATE_METHODS, has_fixed_sets=True
    ),
    "joins": Workload(joins.run_workload, ("docs",), query_count=DOCS_QUERIES, methods=("hnsw_ps",)),
    "interfaces": Workload(interfaces.run_workload, methods=APPROXIMATE_METHODS),
    "cold": Workload(cold.run_workload),
    compact.NAME: Workload(compact.run_workload, compact.SETS, methods=("hnsw_ps",)),
    "build": Workload(build.run_workload),
    "insert": Workload(insert.run_workload),
    "update": Workload(update.run_workload),
    "vacuum": Workload(vacuum.run_workload),
    "churn": Workload(churn.run_workload),
    "large-parallel": Workload(large.run_parallel_workload, methods=APPROXIMATE_METHODS, supports_linf=True),
    "large-memory": Workload(large.run_memory_workload, ("latent768",), query_count=LARGE_QUERIES, supports_linf=True),
    "large-rows": Workload(large.run_rows_workload, ("latent128",), ("l2",), LARGE_QUERIES, supports_linf=True),
    "zipf": Workload(zipf.run_workload, ("latent96",), methods=("hnsw_ps",)),
    "reports": Workload(reports.run_workload, ("sift",), ("l2",), RECALL_QUERIES, has_fixed_methods=True),
    "functions": Workload(functions.run_workload, methods=VSEARCH_METHODS, supports_linf=True),
    "forecast": Workload(forecast.run_workload, SCALING_SETS, ("l2",), RECALL_QUERIES, has_fixed_methods=True),
    "estimates": Workload(estimates.run_workload, SCALING_SETS, ("l2",), RECALL_QUERIES),
    "growth": Workload(growth.run_workload, SCALING_SETS, ("l2",), RECALL_QUERIES),
    "paper": Workload(paper.run_workload, ("rand64",), ("l2",), RECALL_QUERIES, has_fixed_methods=True),
    "live": Workload(live.run_workload, ("docs",), query_count=LIVE_QUERIES, methods=APPROXIMATE_METHODS),
    "copies": Workload(copies.run_workload, ("docs",), query_count=LIVE_QUERIES, methods=APPROXIMATE_METHODS),
    "pages": Workload(pages.run_workload, ("docs",), query_count=PAGED_QUERIES, methods=APPROXIMATE_METHODS),
    "scan": Workload(scan.run_workload, (*REAL_SETS, *GENERATED_SETS), ("l2", "cosine", "ip"), methods=SCAN_METHODS),
    "scan-paper": Workload(
        scan_paper.run_workload,
        GENERATED_SETS,
        ("ip",),
        methods=SCAN_METHODS,
        has_fixed_sets=True,
        has_fixed_methods=True,
    ),
    "stream": Workload(stream.run_workload, stream.SETS, ("ip",), 250, SCAN_METHODS, has_fixed_sets=True),
    "linear": Workload(linear.run_workload, ("gauss",), ("ip",), 200, SCAN_METHODS),
    "linf": Workload(linf.run_search_workload, SERIES_SETS, LINF, 50, SUBSET_METHODS),
    "linf-nearest": Workload(linf.run_nearest_workload, ("long-walks",), LINF, 20, SUBSET_METHODS, has_fixed_sets=True),
    "linf-build": Workload(linf.run_build_workload, ("many-walks",), LINF, 3, SUBSET_METHODS, has_fixed_sets=True),
}


def get_sources(args: Namespace) -> list[str]:
    return list(args.sets or (name for name in CORPORA if any(name in WORKLOADS[w].sets for w in args.workloads)))


def _select_methods(workload: Workload, requested: Sequence[str], metric: str) -> tuple[str, ...]:
    """Return the `requested` methods that can run `workload` with `metric`. Only linf_subset supports L-infinity."""
    is_linf = metric in LINF
    if metric not in workload.allowed_metrics or (is_linf != (workload.metrics == LINF) and not workload.supports_linf):
        return ()
    allowed = workload.methods if workload.has_fixed_methods else requested
    return tuple(method for method in requested if method in allowed and (method in SUBSET_METHODS) == is_linf)


def group_workloads(args: Namespace, source: str, contents: FileContents) -> dict[WorkloadGroup, list[str]]:
    """Return the names of the workloads to run on `source`, grouped so that each group shares its indexes."""
    metrics = args.metrics or dataset.get_file_metrics(source, contents)
    groups: dict[WorkloadGroup, list[str]] = {}
    for name, workload in WORKLOADS.items():
        runs_on_set = source in workload.sets or (args.sets and not workload.has_fixed_sets and source not in TERM_SETS)
        if name not in args.workloads or not runs_on_set:
            continue
        for metric in metrics or (*workload.metrics, *(LINF if workload.supports_linf else ())):
            if methods := _select_methods(workload, args.methods or workload.methods, metric):
                groups.setdefault((metric, args.queries or workload.query_count, methods), []).append(name)
    return groups
