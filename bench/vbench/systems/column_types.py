"""The column types: their operator classes and their binary and text wire formats."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vbench import BenchError, Ids, Matrix
from vbench.datasets import term_weights

Bytes = NDArray[np.uint8]

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>", "linf": "<|>", "l1": "<+>", "hamming": "<~>", "jaccard": "<%>"}
BIT_METRICS = ("hamming", "jaccard")
COLUMN_TYPES = ("vector", "real[]", "halfvec")
FLOAT4_OID = 700
COPY_BLOCK_VALUES = 2**21


def format_declaration(column_type: str, dimensions: int) -> str:
    if column_type == "sparsevec":
        dimensions = term_weights.DIMENSIONS
    return column_type if column_type == "real[]" else f"{column_type}({dimensions})"


def format_cast(column_type: str) -> str:
    """Return the type of a cast that keeps the dimensions. Plain bit is bit(1)."""
    return '"bit"' if column_type == "bit" else column_type


def get_operator_class(column_type: str, metric: str) -> str:
    return f"{metric}_ops" if column_type == "real[]" else f"{column_type}_{metric}_ops"


def can_store(column_type: str, vectors: Matrix) -> bool:
    return column_type != "halfvec" or float(max(vectors.max(), -vectors.min())) <= float(np.finfo(np.float16).max)


def _repeat_bytes(prefix: bytes, count: int) -> Bytes:
    return np.broadcast_to(np.frombuffer(prefix, np.uint8), (count, len(prefix)))


def encode_binary(column_type: str, vectors: Matrix) -> Bytes:
    """Return one row of bytes per vector, in the format of the type's receive function.

    A bit is set if its value is positive. A sparsevec has no fixed size, and is not supported.
    """
    count, dimensions = vectors.shape
    if not can_store(column_type, vectors):
        raise BenchError(f"the vectors contain values too large for {column_type}; choose other --types")
    if column_type == "bit":
        return np.hstack([_repeat_bytes(struct.pack(">i", dimensions), count), np.packbits(vectors > 0, axis=1)])
    if column_type == "real[]":
        header = struct.pack(">5i", 1, 0, FLOAT4_OID, dimensions, 1)
        elements = np.empty((count, dimensions), [("length", ">i4"), ("value", ">f4")])
        elements["length"], elements["value"] = 4, vectors
    else:
        header = struct.pack(">HH", dimensions, 0)
        elements = vectors.astype(">f2" if column_type == "halfvec" else ">f4", order="C")
    return np.hstack([_repeat_bytes(header, count), elements.view(np.uint8)])


def encode_numbers(values: NDArray[Any], dtype: str) -> Bytes:
    """Return one row of big-endian bytes per value. `dtype` is NumPy's name for the SQL type: i4, i8 or f8."""
    return values.astype(f">{dtype}")[:, None].view(np.uint8)


def _encode_sparsevec(vector: Matrix) -> Bytes:
    """Like encode_binary(), for a single row."""
    indexes, weights = term_weights.split_terms(vector)
    is_used = weights != 0
    header = struct.pack(">3i", term_weights.DIMENSIONS, is_used.sum(), 0)
    terms = indexes[is_used].astype(">i4").tobytes() + weights[is_used].astype(">f4").tobytes()
    return _repeat_bytes(header + terms, 1)


def generate_copy_data(column_type: str, ids: Ids, rows: Matrix, labels: Sequence[Ids] = ()) -> Iterator[bytes]:
    """Yield binary COPY data for a table (id bigint, embedding), with an int column for each of `labels`."""
    yield b"PGCOPY\n\xff\r\n\0" + bytes(8)
    is_sparse = column_type == "sparsevec"
    block_rows = 1 if is_sparse else max(COPY_BLOCK_VALUES // rows.shape[1], 1)
    for start in range(0, len(rows), block_rows):
        vectors = (
            _encode_sparsevec(rows[start])
            if is_sparse
            else encode_binary(column_type, rows[start : start + block_rows])
        )
        block = slice(start, start + len(vectors))
        fields = [encode_numbers(ids[block], "i8"), vectors, *(encode_numbers(label[block], "i4") for label in labels)]
        parts = [_repeat_bytes(struct.pack(">h", len(fields)), len(vectors))]
        for values in fields:
            parts += [_repeat_bytes(struct.pack(">i", values.shape[1]), len(vectors)), values]
        yield np.hstack(parts).tobytes()
    yield struct.pack(">h", -1)


def _format_vector(column_type: str, vector: Matrix) -> str:
    if column_type == "bit":
        return "".join("1" if value > 0 else "0" for value in vector)
    if column_type == "sparsevec":
        terms = zip(*term_weights.split_terms(vector), strict=True)
        elements = ",".join(f"{index + 1}:{weight!s}" for index, weight in terms if weight != 0)
        return f"{{{elements}}}/{term_weights.DIMENSIONS}"
    elements = ",".join(map(str, vector))
    return f"{{{elements}}}" if column_type == "real[]" else f"[{elements}]"


def format_literal(column_type: str, vector: Matrix) -> str:
    return f"'{_format_vector(column_type, vector)}'"


def encode_text(column_type: str, vectors: Matrix) -> Bytes:
    """Return one row of bytes per vector, in the type's text format, padded with at least one zero byte."""
    texts = [_format_vector(column_type, vector).encode() for vector in vectors]
    return np.array(texts, f"S{max(map(len, texts)) + 1}")[:, None].view(np.uint8)
