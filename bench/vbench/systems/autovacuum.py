"""Enables autovacuum temporarily in a server that otherwise has it off."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from vbench.systems.database import Database

LAUNCHER_INTERVAL_SECONDS = 1
SETTINGS = {"autovacuum": "on", "autovacuum_naptime": f"{LAUNCHER_INTERVAL_SECONDS}s"}
# A launcher that has just started may take two intervals to reach a database.
FINAL_INTERVAL_COUNT = 3
POLL_SECONDS = 0.1


def disable(db: Database) -> None:
    """Turn autovacuum off and wait for its workers, whose block reads would be attributed to the queries."""
    for name in SETTINGS:
        db.execute(f"ALTER SYSTEM RESET {name}")
    db.execute("SELECT pg_reload_conf()")
    while db.execute("SELECT count(*) FROM pg_stat_activity WHERE starts_with(backend_type, 'autovacuum')"):
        time.sleep(POLL_SECONDS)


@contextmanager
def enable_temporarily(db: Database) -> Iterator[None]:
    """Turn autovacuum on during the block, and then long enough to process what `db` wrote."""
    for name, value in SETTINGS.items():
        db.execute(f"ALTER SYSTEM SET {name} = '{value}'")
    db.execute("SELECT pg_reload_conf()")
    yield
    db.flush_statistics()
    time.sleep(FINAL_INTERVAL_COUNT * LAUNCHER_INTERVAL_SECONDS)
    disable(db)


def get_run_counts(db: Database, table: str) -> dict[str, float]:
    """Return how many times autovacuum has vacuumed and analyzed `table`."""
    (record,) = db.fetch_records(
        "SELECT autovacuum_count, autoanalyze_count FROM pg_stat_user_tables WHERE relid = %s::regclass", table
    )
    return record
