"""langchain-postgres: PGVector, which joins to its collections and filters on jsonb, and the newer PGVectorStore."""

import corpus
import pytest
import sqlalchemy as sa
from assertions import METHODS, TARGET_RECALLS, Index
from langchain_core.embeddings import Embeddings
from langchain_postgres import Column, PGEngine, PGVector, PGVectorStore
from langchain_postgres.v2.indexes import BaseIndex

URL = "postgresql+psycopg://"

# A document's text is its id.
TEXTS = [str(id) for id in range(corpus.ROW_COUNT)]
METADATA = [{"tenant": tenant, "topic": topic} for _, tenant, topic, _ in corpus.generate_rows()]

# Each value is a filter, the mask of rows that pass it, and whether the planner may omit the index.
FILTERS = {
    "none": (None, corpus.all_rows, False),
    "range": ({"tenant": {"$lt": 5}}, corpus.tenants < 5, False),
    "clusters": ({"topic": {"$gte": 5}}, corpus.topics >= 5, False),
    "equal": ({"tenant": 3}, corpus.tenants == 3, True),
    "one cluster": ({"topic": 3}, corpus.topics == 3, True),
    "both": (
        {"$and": [{"tenant": {"$in": [1, 2]}}, {"topic": {"$ne": 0}}]},
        ((corpus.tenants == 1) | (corpus.tenants == 2)) & (corpus.topics != 0),
        True,
    ),
}


class CorpusEmbeddings(Embeddings):
    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return corpus.vectors[int(text)].tolist()


def make_search(store, filter):
    def search(query):
        results = store.similarity_search_with_score_by_vector(query.tolist(), k=10, filter=filter)
        return [(document.page_content, distance) for document, distance in results]

    return search


class TestPGVector:
    # The table is shared with another collection, which has the remaining rows.
    SEARCHED_ROWS = corpus.all_rows.cumsum() <= 5000

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, admin):
        engine = sa.create_engine(URL)
        for name, part in ("other", slice(cls.SEARCHED_ROWS.sum(), None)), ("searched", slice(cls.SEARCHED_ROWS.sum())):
            store = PGVector(CorpusEmbeddings(), connection=engine, collection_name=name)
            store.add_texts(TEXTS[part], METADATA[part])
        admin.execute("ANALYZE langchain_pg_collection, langchain_pg_embedding")
        yield store
        store.drop_tables()
        engine.dispose()

    @pytest.fixture(scope="class", params=METHODS)
    @classmethod
    def index(cls, request, admin, store):
        admin.execute(
            f"CREATE INDEX langchain_idx ON langchain_pg_embedding USING {request.param} (embedding vector_cosine_ops)"
        )
        yield Index("langchain_idx", request.param, "cosine")
        admin.execute("DROP INDEX langchain_idx")

    @pytest.mark.parametrize("name", FILTERS)
    def test_search(self, store, index, name):
        filter, matching_rows, index_optional = FILTERS[name]
        index.assert_search(
            make_search(store, filter), where=matching_rows & self.SEARCHED_ROWS, index_optional=index_optional
        )


class VsearchIndex(BaseIndex):
    def index_options(self):
        return f"(target_recall = {TARGET_RECALLS[self.index_type]})"


class TestPGVectorStore:
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, admin):
        engine = PGEngine.from_connection_string(URL)
        engine.init_vectorstore_table(
            "documents", corpus.DIMENSIONS, metadata_columns=[Column("tenant", "integer"), Column("topic", "integer")]
        )
        store = PGVectorStore.create_sync(engine, CorpusEmbeddings(), "documents", metadata_columns=["tenant", "topic"])
        store.add_texts(TEXTS, METADATA)
        admin.execute("ANALYZE documents")
        yield store
        engine.drop_table("documents")

    @pytest.fixture(scope="class", params=METHODS)
    @classmethod
    def index(cls, request, store):
        store.apply_vector_index(VsearchIndex("documents_idx", request.param))
        yield Index("documents_idx", request.param, "cosine")
        store.drop_vector_index("documents_idx")

    @pytest.mark.parametrize("name", FILTERS)
    def test_search(self, store, index, name):
        filter, matching_rows, index_optional = FILTERS[name]
        index.assert_search(make_search(store, filter), where=matching_rows, index_optional=index_optional)
