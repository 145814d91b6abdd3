"""The scan-paper workload: head sizes and recall at the settings of ETAR's paper."""

from dataclasses import dataclass

from vbench.datasets import ground_truth
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.systems import client, column_types, database, indexes
from vbench.systems.database import Database

INDEX_OPTIONS = "bits=8,rho=0.9,rerank=100,hmax=128"
HEAP, CODES = "heap", "codes"


@dataclass(frozen=True)
class ExpectedResult:
    """The expected results for inner product. `min_recall` is the minimum accepted with rerank_from=heap."""

    head_size: float
    recall: dict[str, float]
    min_recall: float


EXPECTED_RESULTS = {
    "dense": ExpectedResult(114.4, {HEAP: 0.9719, CODES: 0.9611}, 0.965),
    "sparse": ExpectedResult(12.3, {HEAP: 0.9968, CODES: 0.9891}, 0.994),
    "heavy-tail": ExpectedResult(52.6, {HEAP: 0.9998, CODES: 0.9840}, 0.998),
    "norm-heavy": ExpectedResult(114.4, {HEAP: 1.0, CODES: 0.9925}, 0.998),
}


def _run_trial(context: WorkloadContext, db: Database, method: str, rerank_from: str) -> Trial:
    data, truth = context.data, ground_truth.load_or_compute(context.data, context.metric)
    with indexes.build_index(
        db, data, context.metric, method, DEFAULT_COLUMN_TYPE, f"{INDEX_OPTIONS},rerank_from={rerank_from}"
    ) as index:
        with indexes.open_search(db, index, data, force_index=True) as search:
            recall = truth.compute_recall(search.search_with_defaults().ids)
        statement = f"SELECT cardinality(vsearch_etar_head('{index.name}', $1::{index.column_type}))::bigint"
        with client.start_with_statement(
            db.name, statement, column_types.encode_binary(index.column_type, data.queries), k=1
        ) as session:
            head_sizes, _ = session.run_pass()
        return context.make_trial(index, rerank_from, {"head": float(head_sizes.mean()), "recall": recall})


def run_workload(context: WorkloadContext) -> Case:
    with database.create_temporary_database(context.config.extensions) as db:
        trials = [
            _run_trial(context, db, method, rerank_from)
            for method in context.config.vsearch_methods
            for rerank_from in (HEAP, CODES)
        ]
    return context.make_case("scan-paper", trials)
