"""The SQL interface of vsearch's live recall feedback."""

import json
import math

from vbench.systems.client import Client
from vbench.systems.indexes import Index

ON, FROZEN, OFF = "on", "frozen", "off"
STATISTICS_COLUMNS = ("queries", "sampled_queries", "recall", "recall_low", "recall_high", "nodes_read", "exact_scans")
# Feedback must converge within this many queries, which precede a measurement.
WARMUP_QUERIES = 1000
# The number of queries between two checks for convergence.
CONVERGENCE_BLOCK_QUERIES = 16


def set_mode(session: Client, mode: str) -> None:
    session.execute(f"SET vsearch.recall_feedback = {mode}")


def reset_learned_state(session: Client, index: Index) -> None:
    session.execute(f"SELECT vsearch_feedback_reset('{index.name}'::regclass)")


def reset_statistics(session: Client, index: Index) -> None:
    session.execute(f"SELECT vsearch_stat_reset('{index.name}'::regclass)")


def get_statistics(session: Client, index: Index) -> dict[str, float]:
    """Return the index's STATISTICS_COLUMNS from vsearch_stat_indexes, without those that are NULL."""
    record = json.loads(
        session.execute(f"SELECT to_json(s) FROM vsearch_stat_indexes s WHERE index = '{index.name}'::regclass")
    )
    return {name: record[name] for name in STATISTICS_COLUMNS if record[name] is not None}


def run_until_converged(session: Client, index: Index) -> None:
    """Run the session's statement until feedback no longer samples most queries, or for WARMUP_QUERIES queries."""

    def get_sample_count() -> float:
        return get_statistics(session, index).get("sampled_queries", 0)

    run_count = 0
    while run_count < WARMUP_QUERIES:
        previous_sample_count = get_sample_count()
        ids, _, _ = session.run_queries(CONVERGENCE_BLOCK_QUERIES, math.inf, run_count % session.query_count)
        if get_sample_count() - previous_sample_count < len(ids) / 2:
            return
        run_count += len(ids)
