"""Rows and held-out queries, from a built-in data set or a user's file."""

import hashlib
import subprocess
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from vbench import BenchError, Ids, K, Matrix
from vbench.datasets.corpora import CORPORA
from vbench.datasets.file_formats import FileContents, read_vector_file
from vbench.workspace import SCRIPTS_DIRECTORY, load_or_compute_array

SEED = 0
SPARE_ROWS = 2000
ROW_LIMITS = {"sift": 500_000, "minilm": 200_000, "rand64": 128_000}
FILE_METRICS = {"euclidean": "l2", "angular": "cosine", "cosine": "cosine", "dot": "ip", "ip": "ip", "l2": "l2"}


def compute_digest(matrix: Matrix | Ids) -> str:
    """Return a hash of `matrix`, which identifies cached ground truth and reusable tables."""
    hasher = hashlib.sha256(str(matrix.shape).encode())
    hasher.update(np.ascontiguousarray(matrix).data)
    return hasher.hexdigest()[:16]


@dataclass(frozen=True)
class Dataset:
    """The rows of a table and the queries on it.

    A row's id is its index in `rows`. `spare_vectors` are neither rows nor queries. `labels` holds the table's filter
    columns, by name.
    """

    name: str
    rows: Matrix
    queries: Matrix
    spare_vectors: Matrix
    labels: dict[str, Ids] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return compute_digest(self.rows)

    def with_queries(self, queries: Matrix) -> "Dataset":
        """Return a copy that has `queries`. It shares `key`, which takes long to compute."""
        data = replace(self, queries=queries)
        vars(data)["key"] = self.key
        return data

    def take_rows(self, count: int) -> "Dataset":
        return replace(self, rows=self.rows[:count], labels={name: ids[:count] for name, ids in self.labels.items()})

    def take_dimensions(self, dimensions: int) -> "Dataset":
        """Return a copy with only the first `dimensions` coordinates of every vector."""
        rows, queries, spare_vectors = (
            vectors[:, :dimensions] for vectors in (self.rows, self.queries, self.spare_vectors)
        )
        return replace(self, rows=rows, queries=queries, spare_vectors=spare_vectors)

    def round_to_type(self, column_type: str) -> "Dataset":
        """Return the rows and queries as `column_type` stores them, since its operators order the stored values."""
        if column_type != "halfvec":
            return self
        with np.errstate(over="ignore"):  # Loading reports values that are too large.
            rows, queries = (vectors.astype(np.float16).astype(np.float32) for vectors in (self.rows, self.queries))
        return replace(self, rows=rows, queries=queries)

    def shuffle_ids(self, seed: int = SEED) -> Ids:
        """Return the row ids in a random order that depends only on `seed`."""
        return np.random.default_rng(seed).permutation(len(self.rows))


def install_packages(name: str) -> None:
    """Install the Debian packages that the built-in data set `name` needs."""
    if packages := CORPORA[name].packages:
        subprocess.run([SCRIPTS_DIRECTORY / "lib" / "install-packages", *packages], check=True)


def _make_corpus(name: str) -> Matrix:
    install_packages(name)
    return CORPORA[name].make()


def open_dataset(source: str) -> FileContents:
    """Return the contents of `source`, which is the name of a built-in data set or the path of a file."""
    if source not in CORPORA:
        if not Path(source).exists():
            raise BenchError(f"{source} is neither a file nor one of {', '.join(CORPORA)}")
        return read_vector_file(Path(source))
    vectors = load_or_compute_array(f"data/{source}{CORPORA[source].cache_suffix}", lambda: _make_corpus(source))
    row_count = CORPORA[source].row_count
    return FileContents(vectors[:row_count], vectors[row_count:]) if row_count else FileContents(vectors)


def get_file_metrics(source: str, contents: FileContents) -> list[str]:
    """Return the metric that the file declares as a list of one, or an empty list."""
    if contents.distance is None:
        return []
    if str(contents.distance) not in FILE_METRICS:
        raise BenchError(f"{source}: its distance '{contents.distance}' is not supported; choose one with --metrics")
    return [FILE_METRICS[contents.distance]]


def split_dataset(source: str, contents: FileContents, row_limit: int | None, query_count: int) -> Dataset:
    """Divide `contents` into rows, queries and spare vectors.

    The queries do not depend on `row_limit`, so runs at different sizes are comparable.
    """
    rng = np.random.default_rng(SEED)
    if contents.queries is None:
        order = rng.permutation(len(contents.vectors))
        queries = contents.vectors[order[-query_count:]]
        rows = contents.vectors[order[:-query_count][: ROW_LIMITS.get(source)][:row_limit]]
        spare_vectors = contents.vectors[order[len(rows) : -query_count][:SPARE_ROWS]]
    else:
        order = rng.permutation(len(contents.queries))
        queries = contents.queries[order[:query_count]]
        rows = contents.vectors[:row_limit]
        unused = [contents.vectors[len(rows) :][:SPARE_ROWS], contents.queries[order[query_count:][:SPARE_ROWS]]]
        spare_vectors = np.vstack(unused)[:SPARE_ROWS]
    if len(rows) < K:
        raise BenchError(
            f"{source}: {len(rows)} rows remain after {len(queries)} queries (--queries); at least {K} are required"
        )
    return Dataset(Path(source).name, np.ascontiguousarray(rows), queries, spare_vectors)
