"""The systems under test: PostgreSQL, its indexes and the in-memory libraries."""
