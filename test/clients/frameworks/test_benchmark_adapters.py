"""The adapters in bench/adapters, called as their benchmarks call them."""

import importlib
import os
import pickle
from pathlib import Path

import corpus
import numpy as np
import pytest
import yaml
from assertions import METHODS, TARGET_RECALLS, Index
from vectordb_bench.backend.clients import DB, MetricType
from vectordb_bench.backend.filter import NewIntFilter, non_filter

import adapters
from adapters.vectordbbench.config import VsearchCaseConfig

DEFINITIONS = yaml.safe_load((Path(adapters.__file__).parent / "ann_benchmarks/config.yml").read_text())["float"]["any"]


def add_distances(search_ids, metric):
    """Return a search function for assert_search. The benchmarks request only ids."""
    query_indexes = {query.tobytes(): i for i, query in enumerate(corpus.queries)}
    return lambda query: [
        (id, corpus.distances[metric][query_indexes[query.tobytes()], id]) for id in search_ids(query)
    ]


@pytest.mark.parametrize(
    ("definition", "metric_name", "metric"),
    list(zip(DEFINITIONS, ["angular", "euclidean", "angular"], ["cosine", "l2", "cosine"], strict=True)),
    ids=METHODS,
)
def test_ann_benchmarks(admin, definition, metric_name, metric):
    constructor = getattr(importlib.import_module(f"{definition['module']}.module"), definition["constructor"])
    arguments = [metric_name if argument == "@metric" else argument for argument in definition["base_args"]]
    method = arguments[1]
    algorithm = constructor(*arguments, next(iter(definition["run_groups"].values()))["arg_groups"][0])
    initial_kilobytes = algorithm.get_memory_usage()

    algorithm.fit(corpus.vectors)
    index_bytes = admin.execute("SELECT bytes FROM vsearch_indexes WHERE index = 'ann_items_idx'::regclass").fetchone()[
        0
    ]
    assert (algorithm.get_memory_usage() - initial_kilobytes) * 1024 == index_bytes

    algorithm.set_query_arguments(TARGET_RECALLS[method])
    Index("ann_items_idx", method, metric).assert_search(
        add_distances(lambda query: algorithm.query(query, 10), metric)
    )

    algorithm.set_query_arguments(1)
    algorithm.batch_query(corpus.queries[:5], 3)
    assert algorithm.get_batch_results() == np.argsort(corpus.distances[metric][:5])[:, :3].tolist()
    assert method in str(algorithm)

    algorithm.done()
    assert admin.execute("SELECT to_regclass('ann_items')").fetchone() == (None,)


def test_ann_benchmarks_rejects_other_metrics():
    with pytest.raises(ValueError, match="hamming"):
        importlib.import_module("adapters.ann_benchmarks.module").Vsearch("hamming", "hnsw_ps", {})


@pytest.mark.parametrize(
    ("method", "metric_type", "metric"),
    list(zip(METHODS, [MetricType.COSINE, MetricType.L2, MetricType.IP], ["cosine", "l2", "ip"], strict=True)),
)
def test_vectordbbench(admin, method, metric_type, metric):
    target = TARGET_RECALLS[method]
    case_config = VsearchCaseConfig(method=method, target_recall=target, metric_type=metric_type)
    db_config = DB.PgVector.config_cls(host=os.environ["PGHOST"], password="unused", db_name=os.environ["PGDATABASE"])

    # The benchmark sends the client to other processes.
    client = pickle.loads(
        pickle.dumps(DB.PgVector.init_cls(corpus.DIMENSIONS, db_config.to_dict(), case_config, drop_old=True))
    )
    index = Index("pgvector_index", method, metric)
    search = add_distances(lambda query: client.search_embedding(query.tolist(), k=10), metric)
    with client.init():
        assert client.insert_embeddings(corpus.vectors.tolist(), list(range(corpus.ROW_COUNT)))[1] is None
        client.optimize()
        admin.execute(f"ANALYZE {db_config.table_name}")
        assert client.conn.execute("SHOW vsearch.target_recall").fetchone() == (str(target),)
        client.conn.commit()
        client.conn.autocommit = True  # In a transaction, a plan is logged only when the next statement starts.
        client.prepare_filter(non_filter)
        index.assert_search(search)
        client.prepare_filter(NewIntFilter(int_value=60, filter_rate=0.01))
        index.assert_search(search, where=np.arange(corpus.ROW_COUNT) >= 60)
    assert admin.execute("SELECT method FROM vsearch_indexes WHERE index::text = %s", [index.name]).fetchone() == (
        method,
    )
    admin.execute(f"DROP TABLE {db_config.table_name}")
