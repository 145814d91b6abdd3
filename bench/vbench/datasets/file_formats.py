"""Readers for users' vector files: .fvecs, .npy and ann-benchmarks HDF5."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from vbench import BenchError, Matrix


@dataclass(frozen=True)
class FileContents:
    """A file's vectors and, if the format has them, its queries and the name of its distance function."""

    vectors: Matrix
    queries: Matrix | None = None
    distance: str | None = None


def _convert_to_matrix(array: NDArray[Any], description: str = "the array") -> Matrix:
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{description} has dtype {array.dtype}, not real numbers")
    if array.ndim != 2:
        raise ValueError(f"{description} has shape {array.shape}, not 2-d with a vector in each row")
    if array.size == 0:
        raise ValueError(f"{description} is empty: its shape is {array.shape}")
    with np.errstate(over="ignore"):
        matrix = np.asarray(array, np.float32)
    finite = np.isfinite(matrix)
    if not finite.all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        value = array[row, column]
        cause = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value}, too large for float32,"
        raise ValueError(f"{description} contains {cause} at [{row}, {column}]")
    return matrix


def _read_fvecs(path: Path) -> FileContents:
    raw = np.memmap(path, np.uint8, "r")
    words = raw[: len(raw) // 4 * 4].view("<i4")
    if len(words) == 0:
        raise ValueError("truncated inside the first dimension count")
    dimensions = int(words[0])
    if dimensions <= 0:
        raise ValueError(f"not .fvecs: it starts with a dimension count of {dimensions}")
    counts = words[:: dimensions + 1]
    if (counts != dimensions).any():
        row = (counts != dimensions).argmax()
        raise ValueError(f"ragged: vector {row} has {counts[row]} dimensions, vector 0 has {dimensions}")
    record_bytes = 4 * (dimensions + 1)
    row_count, extra_bytes = divmod(len(raw), record_bytes)
    if extra_bytes:
        raise ValueError(
            f"truncated, or not .fvecs: vector {row_count} has {extra_bytes} of the {record_bytes} bytes declared"
        )
    return FileContents(_convert_to_matrix(words.view("<f4").reshape(row_count, -1)[:, 1:], "the file"))


def _read_npy(path: Path) -> FileContents:
    with path.open("rb") as file:
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        actual_bytes = path.stat().st_size - file.tell()
    if dtype.hasobject:
        raise ValueError("the array has dtype object, as ragged lists do; save a 2-d array of numbers")
    expected_bytes = int(np.prod(shape)) * dtype.itemsize
    if actual_bytes < expected_bytes:
        raise ValueError(
            f"truncated: shape {shape} needs {expected_bytes} bytes of data, but the file has {actual_bytes}"
        )
    return FileContents(_convert_to_matrix(np.load(path, mmap_mode="r")))


def _read_hdf5(path: Path) -> FileContents:
    with h5py.File(path, "r") as file:
        for name in ("train", "test"):
            if not isinstance(file.get(name), h5py.Dataset):
                raise ValueError(f"no dataset '{name}', which the ann-benchmarks layout has; found {list(file)}")
        train, test = (_convert_to_matrix(np.asarray(file[name]), f"'{name}'") for name in ("train", "test"))
        distance = file.attrs.get("distance")
    if train.shape[1] != test.shape[1]:
        raise ValueError(f"'train' has {train.shape[1]} dimensions and 'test' has {test.shape[1]}")
    return FileContents(train, test, distance.decode() if isinstance(distance, bytes) else distance)


READERS: dict[str, Callable[[Path], FileContents]] = {
    ".fvecs": _read_fvecs,
    ".npy": _read_npy,
    ".hdf5": _read_hdf5,
    ".h5": _read_hdf5,
}


def read_vector_file(path: Path) -> FileContents:
    try:
        if path.suffix.lower() not in READERS:
            raise ValueError(f"unknown format; the name must end in one of {', '.join(READERS)}")
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        return READERS[path.suffix.lower()](path)
    except (OSError, ValueError) as error:
        raise BenchError(f"{path}: {error}") from error
