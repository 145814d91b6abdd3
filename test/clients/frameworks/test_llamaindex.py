"""LlamaIndex's PGVectorStore, which filters on a json column."""

import os

import corpus
import pytest
import sqlalchemy as sa
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.postgres import PGVectorStore
from migration import assert_name_prevents_recreation, migrate_index

TABLE, INDEX = "data_chunks", "data_chunks_embedding_idx"

# Each value is a filter, the mask of rows that pass it, and whether the planner may omit the index.
FILTERS = {
    "none": (None, corpus.all_rows, False),
    "range": (MetadataFilter(key="tenant", operator="<", value=5), corpus.tenants < 5, False),
    "equal": (MetadataFilter(key="tenant", value=3), corpus.tenants == 3, True),
}


def open_store():
    def make_url(driver):
        return sa.URL.create(f"postgresql+{driver}", database=os.environ["PGDATABASE"]).render_as_string()

    store = PGVectorStore.from_params(
        connection_string=make_url("psycopg2"),
        async_connection_string=make_url("asyncpg"),
        table_name="chunks",
        embed_dim=corpus.DIMENSIONS,
        hnsw_kwargs={"hnsw_m": 4, "hnsw_ef_construction": 8, "hnsw_ef_search": 40},
    )
    store.add([])  # The first operation creates the table and the index.
    return store


def test_start_up_needs_the_old_index_name(admin):
    assert_name_prevents_recreation(admin, TABLE, INDEX, lambda: open_store().client.dispose())


class TestMigratedStore:
    @pytest.fixture(scope="class")
    @classmethod
    def index(cls, admin):
        store = open_store()
        store.add(
            [
                TextNode(id_=str(id), embedding=vector.tolist(), metadata={"tenant": tenant})
                for id, tenant, _, vector in corpus.generate_rows()
            ]
        )
        store.client.dispose()
        yield migrate_index(admin, TABLE, INDEX)
        admin.execute(f"DROP TABLE {TABLE}")

    @pytest.mark.parametrize("name", FILTERS)
    def test_search(self, index, name):
        filter, matching_rows, index_optional = FILTERS[name]
        filters = filter and MetadataFilters(filters=[filter])
        store = open_store()

        def search(query):
            result = store.query(VectorStoreQuery(query.tolist(), similarity_top_k=10, filters=filters))
            return [(id, 1 - similarity) for id, similarity in zip(result.ids, result.similarities, strict=True)]

        index.assert_search(search, where=matching_rows, index_optional=index_optional)
        store.client.dispose()
