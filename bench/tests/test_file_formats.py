import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest

from vbench import BenchError
from vbench.datasets.dataset import get_file_metrics, split_dataset
from vbench.datasets.file_formats import FileContents, read_vector_file

FVECS = struct.pack("<i2f", 2, 1.5, -2) + struct.pack("<i2f", 2, 3, 4)


def write_hdf5(path: Path, distance: object, **arrays: object) -> Path:
    with h5py.File(path, "w") as file:
        file.attrs["distance"] = distance
        file.update(arrays)
    return path


def test_fvecs(tmp_path: Path) -> None:
    (tmp_path / "a.FVECS").write_bytes(FVECS)
    assert read_vector_file(tmp_path / "a.FVECS").vectors.tolist() == [[1.5, -2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (FVECS[:2], "truncated"),
        (FVECS[:-1], "truncated.*vector 1 has 11 of the 12 bytes"),
        (FVECS + struct.pack("<i3f", 3, 1, 2, 3), "ragged: vector 2 has 3 dimensions"),
        (struct.pack("<i2f", 2, 1, float("nan")), r"NaN at \[0, 1\]"),
        (struct.pack("<i", -1), "dimension count of -1"),
        (b"1.0,2.0\n3.0,4.0\n", "not .fvecs"),
    ],
)
def test_invalid_fvecs(tmp_path: Path, content: bytes, cause: str) -> None:
    (tmp_path / "a.fvecs").write_bytes(content)
    with pytest.raises(BenchError, match=f"a.fvecs: .*{cause}"):
        read_vector_file(tmp_path / "a.fvecs")


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "u1", "<i8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy(tmp_path: Path, dtype: str, order: Any) -> None:
    np.save(tmp_path / "a.npy", np.array([[1, 2, 3], [4, 5, 6]], dtype, order=order))
    vectors = read_vector_file(tmp_path / "a.npy").vectors
    assert (vectors.dtype.name, vectors.tolist()) == ("float32", [[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(3), "not 2-d"),
        (np.zeros((0, 3)), "is empty"),
        (np.array([["a"]]), "dtype <U1"),
        (np.array([[1j]]), "dtype complex"),
        (np.array([[1], [1, 2]], object), "ragged"),
        (np.array([[0], [np.inf]]), r"infinity at \[1, 0\]"),
        (np.array([[1e300]]), "too large for float32"),
    ],
)
def test_invalid_npy(tmp_path: Path, array: Any, cause: str) -> None:
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(BenchError, match=f"a.npy: .*{cause}"):
        read_vector_file(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.hdf5"])
def test_truncated_file(tmp_path: Path, name: str) -> None:
    np.save(tmp_path / "a.npy", np.ones((9, 9)))
    write_hdf5(tmp_path / "a.hdf5", "angular", train=[[1]], test=[[1]])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-4])
    with pytest.raises(BenchError, match="truncated"):
        read_vector_file(tmp_path / name)


@pytest.mark.parametrize("distance", ["angular", np.bytes_(b"angular")])
def test_hdf5(tmp_path: Path, distance: object) -> None:
    contents = read_vector_file(write_hdf5(tmp_path / "a.h5", distance, train=[[1, 2], [3, 4]], test=[[5, 6]]))
    assert contents.vectors.tolist() == [[1, 2], [3, 4]]
    assert contents.queries is not None and contents.queries.tolist() == [[5, 6]]
    assert get_file_metrics("a.h5", contents) == ["cosine"]


def test_invalid_hdf5(tmp_path: Path) -> None:
    with pytest.raises(BenchError, match="no dataset 'test'"):
        read_vector_file(write_hdf5(tmp_path / "a.h5", "angular", train=[[1, 2]]))
    with pytest.raises(BenchError, match="'train' has 2 dimensions and 'test' has 1"):
        read_vector_file(write_hdf5(tmp_path / "a.h5", "angular", train=[[1, 2]], test=[[1]]))
    with pytest.raises(BenchError, match="'jaccard' is not supported"):
        get_file_metrics("a.h5", read_vector_file(write_hdf5(tmp_path / "a.h5", "jaccard", train=[[1]], test=[[1]])))


def test_queries_are_held_out() -> None:
    contents = FileContents(np.arange(100, dtype=np.float32)[:, None])
    whole, part = split_dataset("a.npy", contents, None, 30), split_dataset("a.npy", contents, 20, 30)
    assert sorted([*whole.rows[:, 0], *whole.queries[:, 0]]) == list(range(100))
    assert (len(part.rows), part.queries.tolist()) == (20, whole.queries.tolist())
    with pytest.raises(BenchError, match="0 rows remain after 100 queries"):
        split_dataset("a.npy", contents, None, 1000)
