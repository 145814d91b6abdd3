"""Checks a client's results against brute force, and its plans against the auto_explain log."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import corpus
import numpy as np

# The default target recall of each method.
TARGET_RECALLS = {"hnsw_ps": 0.95, "vamana_ps": 0.95, "etar_scan": 0.99, "linf_subset": 1.0}

# The methods for L2, cosine and inner product.
METHODS = ["hnsw_ps", "vamana_ps", "etar_scan"]

# The target is a mean over all possible queries, and the test's queries are a sample.
SAMPLING_ERROR = 0.02

# With a filter, the maximum fraction of queries whose matching rows are so distant that the top-k node switches to an
# exact scan.
MAX_EXACT_SCAN_FRACTION = 0.15
# pgvector sums in float4.
DISTANCE_TOLERANCE = 1e-5


@dataclass
class Index:
    name: str
    method: str
    metric: str

    def assert_search(self, search, *, k=10, offset=0, where=corpus.all_rows, radius=np.inf, index_optional=False):
        """Assert that search(query) uses this index and returns the (id, distance) of the `k` nearest rows.

        Only rows in the mask `where` and within `radius` qualify. With `index_optional` the planner may choose a plan
        without the index, as it should if few rows pass the filter.
        """
        log = Path(os.environ["VSEARCH_SERVER_LOG"])
        with log.open() as file:
            file.seek(0, os.SEEK_END)
            results = [list(search(query)) for query in corpus.queries]
            plans = [entry for entry in file.read().split("Query Text:") if re.search("<(-|=|#|[|])>", entry)]

        assert len(plans) == corpus.QUERY_COUNT
        plans_without_index = [plan for plan in plans if not self._is_used_by(plan)]
        print(re.sub(r"[-\d.e, ]{200,}", "...", (plans_without_index or plans)[-1]))
        assert index_optional or len(plans_without_index) <= (
            0 if where.all() else MAX_EXACT_SCAN_FRACTION * len(plans)
        )

        recalls = [
            _check_result(
                result, np.where(where & (true_distances < radius), true_distances, np.inf), k, offset, radius
            )
            for result, true_distances in zip(results, corpus.distances[self.metric], strict=True)
        ]
        recall, target = np.mean(np.concatenate(recalls)), TARGET_RECALLS[self.method]
        print(f"recall {recall:.3f}")
        assert recall >= (target - SAMPLING_ERROR if target < 1 else 1)

    def _is_used_by(self, plan):
        # EXPLAIN names the index of a top-k node even if the node scans the table instead.
        is_named = re.search(rf"\b{self.name}\b(?!.*never executed)", plan)
        return is_named and not re.search("Strategy:.*(scan table|compare listed)", plan)


def _check_result(result, true_distances, k, offset, radius):
    """Assert the invariants of every result, and return for each expected row whether it was a hit."""
    expected_distances = np.sort(true_distances[np.isfinite(true_distances)])[offset : offset + k]
    ids = [int(id) for id, _ in result]
    distances = [distance for _, distance in result]

    assert len(set(ids)) == len(ids) <= len(expected_distances)
    # A radius ends the search early, so rows may be missing. Without one, the row count must be exact.
    assert len(ids) == len(expected_distances) or np.isfinite(radius)
    assert distances == sorted(distances)
    np.testing.assert_allclose(distances, true_distances[ids], atol=DISTANCE_TOLERANCE)
    return [true_distances[id] <= expected_distances[-1] + DISTANCE_TOLERANCE for id in ids] + [False] * (
        len(expected_distances) - len(ids)
    )
