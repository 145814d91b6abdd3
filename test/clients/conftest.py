import os

import psycopg
import pytest

pytest.register_assert_rewrite("assertions")


def pytest_sessionstart():
    if "VSEARCH_SERVER_LOG" not in os.environ:
        pytest.exit("these tests need a temporary server: run make test-clients", returncode=2)


@pytest.fixture(scope="session", autouse=True)
def admin():
    """A superuser connection for setup statements. Every client finds the server through PGHOST."""
    with psycopg.connect(autocommit=True) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vsearch_pgvector CASCADE")
        yield connection
