"""Haystack's PgvectorDocumentStore and its retriever, which filter on a jsonb column."""

import corpus
import pytest
from haystack import Document
from haystack.utils import Secret
from haystack_integrations.components.retrievers.pgvector import PgvectorEmbeddingRetriever
from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore
from migration import assert_name_prevents_recreation, migrate_index

TABLE, INDEX = "haystack_documents", "haystack_hnsw_index"

# Each value is a filter, the mask of rows that pass it, and whether the planner may omit the index.
FILTERS = {
    "none": (None, corpus.all_rows, False),
    "range": ({"field": "meta.tenant", "operator": "<", "value": 5}, corpus.tenants < 5, False),
    "equal": ({"field": "meta.tenant", "operator": "==", "value": 3}, corpus.tenants == 3, True),
}


def open_store():
    store = PgvectorDocumentStore(
        connection_string=Secret.from_token("postgresql://"),
        embedding_dimension=corpus.DIMENSIONS,
        search_strategy="hnsw",
        hnsw_index_creation_kwargs={"m": 4, "ef_construction": 8},
        hnsw_ef_search=40,
    )
    store.count_documents()  # The first operation creates the table and the index.
    return store


def test_start_up_needs_the_old_index_name(admin):
    assert_name_prevents_recreation(admin, TABLE, INDEX, open_store)


class TestMigratedStore:
    @pytest.fixture(scope="class")
    @classmethod
    def index(cls, admin):
        open_store().write_documents(
            [
                Document(id=str(id), embedding=vector.tolist(), meta={"tenant": tenant})
                for id, tenant, _, vector in corpus.generate_rows()
            ]
        )
        yield migrate_index(admin, TABLE, INDEX)
        admin.execute(f"DROP TABLE {TABLE}")

    @pytest.mark.parametrize("name", FILTERS)
    def test_search(self, index, name):
        filter, matching_rows, index_optional = FILTERS[name]
        retriever = PgvectorEmbeddingRetriever(document_store=open_store(), filters=filter)

        def search(query):
            return [(document.id, 1 - document.score) for document in retriever.run(query.tolist())["documents"]]

        index.assert_search(search, where=matching_rows, index_optional=index_optional)
