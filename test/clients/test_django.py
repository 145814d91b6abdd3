"""Django's ORM, with pgvector-python's field and distance functions."""

import os

import corpus
import django
import pytest
from assertions import METHODS, Index
from django.conf import settings
from django.contrib.postgres.indexes import PostgresIndex
from django.db import connection, models
from pgvector.django import L2Distance, VectorField

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}})
django.setup()


class Article(models.Model):
    id = models.IntegerField(primary_key=True)
    tenant = models.IntegerField(db_index=True)
    details = models.JSONField()
    embedding = VectorField(dimensions=corpus.DIMENSIONS)

    class Meta:
        app_label = "library"


@pytest.fixture(scope="module")
def articles(admin):
    with connection.schema_editor() as editor:
        editor.create_model(Article)
    Article.objects.bulk_create(
        (Article(id, tenant, {"topic": topic}, vector) for id, tenant, topic, vector in corpus.generate_rows()),
        batch_size=500,
    )
    admin.execute("ANALYZE library_article")
    yield
    with connection.schema_editor() as editor:
        editor.delete_model(Article)
    connection.close()


@pytest.fixture(scope="module", params=METHODS)
def index(request, articles):
    class VsearchIndex(PostgresIndex):
        suffix = request.param

    definition = VsearchIndex(name="article_idx", fields=["embedding"], opclasses=["vector_l2_ops"])
    with connection.schema_editor() as editor:
        editor.add_index(Article, definition)
    yield Index(definition.name, request.param, "l2")
    with connection.schema_editor() as editor:
        editor.remove_index(Article, definition)


def order_by_distance(query):
    return Article.objects.annotate(distance=L2Distance("embedding", query)).order_by("distance")


def get_id_distance_pairs(articles):
    return [(article.id, article.distance) for article in articles]


def test_nearest(index):
    index.assert_search(lambda query: get_id_distance_pairs(order_by_distance(query)[:10]))


def test_page(index):
    index.assert_search(lambda query: get_id_distance_pairs(order_by_distance(query)[20:30]), offset=20)


def test_ties_broken_by_id(index):
    index.assert_search(lambda query: get_id_distance_pairs(order_by_distance(query).order_by("distance", "id")[:10]))


def test_filter_with_a_btree(index):
    index.assert_search(
        lambda query: get_id_distance_pairs(order_by_distance(query).filter(tenant=3)[:10]),
        where=corpus.tenants == 3,
        index_optional=True,
    )


def test_json_filter(index):
    index.assert_search(
        lambda query: get_id_distance_pairs(order_by_distance(query).filter(details__topic__lt=5)[:10]),
        where=corpus.topics < 5,
    )


def test_threshold(index):
    index.assert_search(
        lambda query: get_id_distance_pairs(order_by_distance(query).filter(distance__lt=0.95)[:10]), radius=0.95
    )
