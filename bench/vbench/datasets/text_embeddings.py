"""all-MiniLM-L6-v2 embeddings of texts."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched, groupby

import numpy as np

from vbench import Matrix

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
MAX_TOKENS = 32
BATCH_SIZE = 64

TokenIds = tuple[int, ...]


@cache
def _download_model_file(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODEL, name)


def find_distinct_texts(texts: Iterable[str], max_count: int) -> dict[TokenIds, str]:
    """Return the first `max_count` texts that are distinct after truncation to MAX_TOKENS, by their token ids."""
    from tokenizers import Tokenizer, Truncation

    config = Tokenizer.from_file(_download_model_file("tokenizer.json"))
    config.padding = None
    config.truncation = Truncation(max_length=MAX_TOKENS)
    tokenizer = config.compile()
    distinct: dict[TokenIds, str] = {}
    for text in texts:
        distinct.setdefault(tuple(tokenizer.encode(text).ids), text)
        if len(distinct) == max_count:
            break
    return distinct


def tokenize_distinct(texts: Iterable[str], max_count: int) -> list[TokenIds]:
    """Return the token ids of the texts that find_distinct_texts() selects."""
    return list(find_distinct_texts(texts, max_count))


def embed_tokens(sequences: Sequence[TokenIds]) -> Matrix:
    """Return the unit vector of each of `sequences`, in the same order."""
    import onnxruntime

    session = onnxruntime.InferenceSession(_download_model_file("onnx/model.onnx"))
    vectors = np.empty((len(sequences), DIMENSIONS), np.float32)
    order = sorted(range(len(sequences)), key=lambda index: len(sequences[index]))
    # Sequences of one length share a batch, so nothing is padded or masked.
    for _, group in groupby(order, key=lambda index: len(sequences[index])):
        for indexes in batched(group, BATCH_SIZE, strict=False):
            ids = np.array([sequences[index] for index in indexes], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[list(indexes)] = session.run(None, inputs)[0].mean(axis=1)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)
