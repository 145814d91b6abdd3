"""The migration guide's steps, for a framework that creates pgvector's index whenever its name is missing."""

from assertions import Index


def list_index_methods(admin, table):
    rows = admin.execute(
        """SELECT amname FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
        WHERE indrelid = %s::regclass AND amname LIKE 'hnsw%%' ORDER BY 1""",
        [table],
    )
    return [method for (method,) in rows]


def migrate_index(admin, table, name):
    """Replace pgvector's index `name` by one of vsearch that has the same name."""
    admin.execute(f"CREATE INDEX CONCURRENTLY new_idx ON {table} USING hnsw_ps (embedding vector_cosine_ops)")
    with admin.transaction():
        admin.execute(f"ALTER INDEX {name} RENAME TO retired_idx")
        admin.execute(f"ALTER INDEX new_idx RENAME TO {name}")
    admin.execute("DROP INDEX CONCURRENTLY retired_idx")
    admin.execute(f"ANALYZE {table}")
    return Index(name, "hnsw_ps", "cosine")


def assert_name_prevents_recreation(admin, table, name, start_client):
    """Assert that start_client() creates pgvector's index if and only if no index is called `name`."""
    start_client()
    assert list_index_methods(admin, table) == ["hnsw"]

    migrate_index(admin, table, name)
    start_client()
    assert list_index_methods(admin, table) == ["hnsw_ps"]

    admin.execute(f"ALTER INDEX {name} RENAME TO other_idx")
    start_client()
    assert list_index_methods(admin, table) == ["hnsw", "hnsw_ps"]
    admin.execute(f"DROP TABLE {table}")
