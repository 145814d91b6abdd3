"""Queries with their ground truth, and the evaluation of the rows that a plan returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vbench import Ids, K, Matrix
from vbench.datasets import ground_truth
from vbench.datasets.dataset import Dataset
from vbench.datasets.ground_truth import GroundTruth
from vbench.measure.tolerances import EPSILON

# Measured recall may be this far below the index's target.
ALLOWED_SHORTFALL = 0.01
# The maximum of the query count times k, since the distance of every returned row is checked.
MAX_RESULT_ROWS = 30_000


@dataclass(frozen=True)
class Evaluation:
    """The correctness of a plan's results.

    `rows` and `expected_rows` are means per query. `filter_violations` counts rows; the other counts are of queries.
    """

    queries: int
    rows: float
    expected_rows: float
    wrong_row_counts: int
    filter_violations: int
    misordered_results: int
    recall: float
    recall_error: float

    def find_violations(self, target: float) -> list[str]:
        checks = {
            "row count": self.wrong_row_counts > 0,
            "filter": self.filter_violations > 0,
            "order": self.misordered_results > 0,
            "recall": self.recall < target - ALLOWED_SHORTFALL - EPSILON,
        }
        return [name for name, is_violated in checks.items() if is_violated]


@dataclass(frozen=True)
class QuerySet:
    """The queries of one statement.

    In `where`, `order` and `select`, {} stands for the distance and $2 for one of `values`. The id is selected first.
    `join` follows the table's name in the FROM clause.

    With a filter, `matching_counts` has the number of rows that pass it for each query, and `passes_filter` tests the
    ids returned for the first queries. If fewer than k rows pass, `truth` repeats some of them.
    """

    truth: GroundTruth
    k: int = K
    where: str = ""
    order: str = "{}"
    values: NDArray[Any] | None = None
    matching_counts: Ids | None = None
    passes_filter: Callable[[Ids], NDArray[np.bool_]] = lambda ids: ids >= 0
    select: str = "id"
    join: str = ""

    @property
    def queries(self) -> Matrix:
        return self.truth.data.queries

    def evaluate_results(self, ids: Ids) -> Evaluation:
        """Evaluate `ids`, the results of the first len(ids) queries."""
        count, returned = len(ids), ids >= 0
        expected_rows = (
            np.full(count, self.k) if self.matching_counts is None else np.minimum(self.matching_counts[:count], self.k)
        )
        passing = returned & self.passes_filter(ids)
        hits = self.truth.count_hits(np.where(passing, ids, -1))
        recalls = np.divide(hits, expected_rows, out=np.ones(count), where=expected_rows > 0)
        return Evaluation(
            queries=count,
            rows=float(returned.sum() / count),
            expected_rows=float(expected_rows.mean()),
            wrong_row_counts=int((returned.sum(axis=1) != expected_rows).sum()),
            filter_violations=int((returned & ~passing).sum()),
            misordered_results=self.truth.count_misordered_results(ids),
            recall=float(recalls.mean()),
            recall_error=float(recalls.std(ddof=1)) / math.sqrt(count) if count > 1 else 1.0,
        )


def make_unfiltered_query_set(data: Dataset, metric: str, k: int) -> QuerySet:
    """Return the first queries of `data` with LIMIT `k`, as many as MAX_RESULT_ROWS allows."""
    k = min(k, len(data.rows))
    return QuerySet(
        ground_truth.load_or_compute(replace(data, queries=data.queries[: MAX_RESULT_ROWS // k]), metric, k=k), k
    )
