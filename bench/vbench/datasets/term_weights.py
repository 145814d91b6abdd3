"""Sparse vectors of TF-IDF weights of documentation text.

A matrix holds them as rows of term indexes followed by as many weights. Unused positions have the weight 0.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from vbench import Ids, Matrix
from vbench.datasets import documentation

# A float32 holds every index below this exactly.
DIMENSIONS = 2**24
PARAGRAPH_COUNT = 102_000
MAX_PARAGRAPH_TERMS = 256
LONG_ROW_TERMS = 5000
# Phrases of up to this many words give a long row its terms from about 2,500 words.
MAX_PHRASE_WORDS = 3
WORD = re.compile(r"[a-z][a-z0-9_]+")


def split_terms(vectors: Matrix) -> tuple[Ids, Matrix]:
    """Return the indexes and the weights of `vectors`."""
    width = vectors.shape[-1] // 2
    return vectors[..., :width].astype(np.int64), vectors[..., width:]


def hash_terms(text: str, max_phrase_words: int = 1) -> list[int]:
    """Return the index of each word of `text`, and of each phrase of up to `max_phrase_words` words."""
    words = WORD.findall(text.lower())
    return [
        zlib.crc32(" ".join(words[start : start + length]).encode()) % DIMENSIONS
        for length in range(1, max_phrase_words + 1)
        for start in range(len(words) - length + 1)
    ]


def weigh_terms(documents: Iterable[Counter[int]], max_terms: int) -> Matrix:
    """Return the weights (1 + ln count) * ln(1 + documents / documents with the term) of each document's terms.

    A document keeps its first `max_terms` terms. Documents without terms are omitted.
    """
    term_counts = [sorted(islice(document.items(), max_terms)) for document in documents if document]
    frequencies = Counter(index for terms in term_counts for index, _ in terms)
    vectors = np.zeros((len(term_counts), 2, max_terms), np.float32)
    for vector, terms in zip(vectors, term_counts, strict=True):
        indexes, counts = zip(*terms, strict=True)
        rarities = np.log1p(len(term_counts) / np.array([frequencies[index] for index in indexes]))
        vector[:, : len(terms)] = indexes, (1 + np.log(counts)) * rarities
    return vectors.reshape(len(vectors), -1)


def compute_paragraph_weights() -> Matrix:
    paragraphs = documentation.read_texts().paragraphs[:PARAGRAPH_COUNT]
    return weigh_terms((Counter(hash_terms(paragraph)) for paragraph in paragraphs), MAX_PARAGRAPH_TERMS)


def _generate_long_documents() -> Iterator[Counter[int]]:
    document = Counter[int]()
    for _, page in documentation.read_pages():
        for paragraph in documentation.extract_texts([page]).paragraphs:
            document.update(hash_terms(paragraph, MAX_PHRASE_WORDS))
            if len(document) >= LONG_ROW_TERMS:
                yield document
                document = Counter()


def compute_long_weights() -> Matrix:
    """Return vectors of exactly LONG_ROW_TERMS terms, each from adjacent pages."""
    return weigh_terms(_generate_long_documents(), LONG_ROW_TERMS)
