"""Libraries in memory, without a database: HNSW with pgvector's default build options, SymphonyQG, and a flat scan.

On one thread a graph runs the queries of a batch sequentially, so passing them all at once only removes Python's
overhead from its time. A flat scan would share memory reads across a batch, so it gets one query per call.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, cast

import faiss
import hnswlib
import numpy as np
import rabitqlib

from vbench import Ids, K, Matrix
from vbench.datasets.dataset import SEED, Dataset
from vbench.measure.ef_sweep import PassResult
from vbench.measure.results import IndexResult
from vbench.progress import log_duration

M = 16
EF_CONSTRUCTION = 64
SYMPHONYQG = "symphonyqg"
MIN_SYMPHONYQG_DIMENSIONS = 64

SearchFunction = Callable[[Matrix, int], Ids]


def _build_hnswlib(rows: Matrix, metric: str) -> SearchFunction:
    index = hnswlib.Index(metric, rows.shape[1])
    index.init_index(len(rows), M=M, ef_construction=EF_CONSTRUCTION)
    index.set_num_threads(1)
    index.add_items(rows)

    def search(queries: Matrix, ef: int) -> Ids:
        index.set_ef(ef)
        return np.asarray(index.knn_query(queries, K)[0], np.int64)

    return search


def _prepare_for_faiss(vectors: Matrix, metric: str) -> Matrix:
    if metric == "cosine":
        vectors = vectors.copy()
        faiss.normalize_L2(vectors)
    return vectors


def _get_faiss_metric(metric: str) -> int:
    return int(faiss.METRIC_L2 if metric == "l2" else faiss.METRIC_INNER_PRODUCT)


def _build_faiss(rows: Matrix, metric: str) -> SearchFunction:
    faiss.omp_set_num_threads(1)
    index = faiss.IndexHNSWFlat(rows.shape[1], M, _get_faiss_metric(metric))
    index.hnsw.efConstruction = EF_CONSTRUCTION
    index.add(_prepare_for_faiss(rows, metric))

    def search(queries: Matrix, ef: int) -> Ids:
        index.hnsw.efSearch = ef
        return np.asarray(index.search(_prepare_for_faiss(queries, metric), K)[1], np.int64)

    return search


def _pad_for_symphonyqg(vectors: Matrix) -> Matrix:
    """Append zeros, which change no distance, up to MIN_SYMPHONYQG_DIMENSIONS."""
    missing_count = MIN_SYMPHONYQG_DIMENSIONS - vectors.shape[1]
    return np.pad(vectors, ((0, 0), (0, missing_count))) if missing_count > 0 else vectors


def load_or_build_symphonyqg(rows: Matrix, metric: str, path: Path | None = None) -> SearchFunction:
    """Build with the library's default options. If `path` is given, the index is saved there and reused."""
    if path and path.exists():
        index = rabitqlib.SymqgIndex.load(path)
    else:
        rows = _pad_for_symphonyqg(rows)
        index = rabitqlib.SymqgIndex(rows.shape[1], metric=cast(Literal["l2", "ip", "cosine"], metric), seed=SEED)
        index.add(rows, num_threads=1)
        if path:
            # Write and then rename, so that an interrupted run leaves no truncated index.
            index.save(partial_path := path.with_suffix(".partial"))
            partial_path.replace(path)
    return lambda queries, ef: index.search(_pad_for_symphonyqg(queries), K, ef, num_threads=1)[0]


def make_flat_scan(rows: Matrix, queries: Matrix, metric: str) -> Callable[[], float]:
    """Return a function that runs `queries` on faiss's exact index and returns the seconds per query."""
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlat(rows.shape[1], _get_faiss_metric(metric))
    index.add(_prepare_for_faiss(rows, metric))
    single_queries = np.split(_prepare_for_faiss(queries, metric), len(queries))
    index.search(single_queries[0], K)

    def time_queries() -> float:
        start = time.perf_counter()
        for query in single_queries:
            index.search(query, K)
        return (time.perf_counter() - start) / len(single_queries)

    return time_queries


LIBRARIES: dict[str, Callable[[Matrix, str], SearchFunction]] = {
    "hnswlib": _build_hnswlib,
    "faiss": _build_faiss,
    SYMPHONYQG: load_or_build_symphonyqg,
}


def time_search(search: SearchFunction, queries: Matrix, ef: int) -> PassResult:
    start = time.perf_counter()
    ids = search(queries, ef)
    return PassResult(ids, time.perf_counter() - start)


class ReferenceLibrary:
    max_ef = 1000  # The maximum of pgvector.

    def __init__(self, library: str, data: Dataset, metric: str) -> None:
        with log_duration(f"building {library}"):
            start = time.perf_counter()
            self._search = LIBRARIES[library](data.rows, metric)
            self.entry = IndexResult(library, None, len(data.rows), time.perf_counter() - start)
        self._queries = data.queries

    def search(self, ef: int) -> PassResult:
        return time_search(self._search, self._queries, ef)
