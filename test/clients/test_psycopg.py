"""psycopg 3: plain lists on real[], and NumPy arrays on vector through pgvector-python."""

import corpus
import psycopg
import pytest
from assertions import Index
from pgvector.psycopg import register_vector

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>", "linf": "<|>"}


class ListClient:
    type, class_prefix = "real[]", ""

    def __init__(self):
        self.connection = psycopg.connect(autocommit=True)

    def adapt(self, vector):
        return vector.tolist()


class NumpyClient:
    type, class_prefix = "vector", "vector_"

    def __init__(self):
        self.connection = psycopg.connect(autocommit=True)
        register_vector(self.connection)

    def adapt(self, vector):
        return vector


@pytest.fixture(scope="module", params=[ListClient, NumpyClient])
def client(request):
    client = request.param()
    with client.connection as connection:
        connection.execute(f"CREATE TABLE items (id int PRIMARY KEY, tenant int, topic int, embedding {client.type})")
        with connection.cursor().copy("COPY items FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int4", "int4", "int4", client.type])
            for *columns, vector in corpus.generate_rows():
                copy.write_row([*columns, client.adapt(vector)])
        connection.execute("ANALYZE items")
        yield client
        connection.execute("DROP TABLE items")


@pytest.fixture(
    scope="module",
    params=[("hnsw_ps", "cosine"), ("vamana_ps", "l2"), ("etar_scan", "ip"), ("linf_subset", "linf")],
    ids="-".join,
)
def index(request, client):
    method, metric = request.param
    client.connection.execute(
        f"CREATE INDEX items_idx ON items USING {method} (embedding {client.class_prefix}{metric}_ops)"
    )
    yield Index("items_idx", method, metric)
    client.connection.execute("DROP INDEX items_idx")


def make_search(client, index, clauses, *values, placeholder="%s", prepare=None):
    sql = f"SELECT id, embedding {OPERATORS[index.metric]} {placeholder} AS distance FROM items {clauses}"
    return lambda query: client.connection.execute(sql, [client.adapt(query), *values], prepare=prepare)


@pytest.mark.parametrize("prepare", [False, True])
@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_nearest(client, index, placeholder, prepare):
    index.assert_search(
        make_search(client, index, "ORDER BY distance LIMIT 10", placeholder=placeholder, prepare=prepare)
    )


def test_page(client, index):
    index.assert_search(make_search(client, index, "ORDER BY distance LIMIT %s OFFSET %s", 20, 40), k=20, offset=40)


def test_filter(client, index):
    index.assert_search(
        make_search(client, index, "WHERE tenant < %s ORDER BY distance LIMIT 10", 5), where=corpus.tenants < 5
    )


def test_selective_filter(client, index):
    search = make_search(client, index, "WHERE topic = %s ORDER BY distance LIMIT 10", 3)
    index.assert_search(search, where=corpus.topics == 3, index_optional=True)


def test_server_side_cursor(client, index):
    def search(query):
        with client.connection.transaction(), client.connection.cursor("nearest") as cursor:
            client.connection.execute("SET LOCAL vsearch.approximate_without_limit = on")
            sql = f"SELECT id, embedding {OPERATORS[index.metric]} %s AS distance FROM items ORDER BY distance"
            return cursor.execute(sql, [client.adapt(query)]).fetchmany(10)

    index.assert_search(search)


def test_other_dimensions(client, index):
    with pytest.raises(psycopg.DataError, match=f"{corpus.DIMENSIONS}"):
        make_search(client, index, "ORDER BY distance LIMIT 10")(corpus.queries[0][:3])
