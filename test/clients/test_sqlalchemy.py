"""SQLAlchemy's ORM, with pgvector-python's type and comparators."""

import corpus
import pytest
import sqlalchemy as sa
from assertions import METHODS, Index
from pgvector.sqlalchemy import Vector
from sqlalchemy import orm


class Base(orm.DeclarativeBase):
    pass


class Tenant(Base):
    __tablename__ = "tenants"
    id = orm.mapped_column(sa.Integer, primary_key=True, autoincrement=False)
    active = orm.mapped_column(sa.Boolean)


class Note(Base):
    __tablename__ = "notes"
    id = orm.mapped_column(sa.Integer, primary_key=True, autoincrement=False)
    tenant_id = orm.mapped_column(sa.ForeignKey(Tenant.id))
    topic = orm.mapped_column(sa.Integer)
    embedding = orm.mapped_column(Vector(corpus.DIMENSIONS))


@pytest.fixture(scope="module")
def engine(admin):
    engine = sa.create_engine("postgresql+psycopg://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, session.begin():
        session.add_all(Tenant(id=id, active=id % 2 == 0) for id in range(10))
        session.flush()
        session.add_all(
            Note(id=id, tenant_id=t, topic=topic, embedding=v) for id, t, topic, v in corpus.generate_rows()
        )
    admin.execute("ANALYZE tenants, notes")
    yield engine
    Base.metadata.drop_all(engine)
    engine.dispose()


@pytest.fixture(scope="module", params=METHODS)
def index(request, engine):
    definition = sa.Index(
        "notes_idx", Note.embedding, postgresql_using=request.param, postgresql_ops={"embedding": "vector_cosine_ops"}
    )
    definition.create(engine)
    yield Index(definition.name, request.param, "cosine")
    definition.drop(engine)


def make_search(engine, add_clauses):
    """Return a search function. add_clauses(statement, distance) adds every clause except LIMIT."""

    def search(query):
        distance = Note.embedding.cosine_distance(query)
        with orm.Session(engine) as session:
            return session.execute(add_clauses(sa.select(Note.id, distance), distance).limit(10)).all()

    return search


def test_nearest(engine, index):
    index.assert_search(make_search(engine, lambda select, distance: select.order_by(distance)))


def test_filter(engine, index):
    search = make_search(engine, lambda select, distance: select.where(Note.topic.in_(range(5))).order_by(distance))
    index.assert_search(search, where=corpus.topics < 5)


def test_join(engine, index):
    search = make_search(engine, lambda select, distance: select.join(Tenant).where(Tenant.active).order_by(distance))
    index.assert_search(search, where=corpus.tenants % 2 == 0)


def test_threshold(engine, index):
    search = make_search(engine, lambda select, distance: select.where(1 - distance > 0.75).order_by(distance))
    index.assert_search(search, radius=0.25)


def test_similarity_descending(engine, index):
    index.assert_search(make_search(engine, lambda select, distance: select.order_by((1 - distance).desc())))
