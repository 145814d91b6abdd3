"""The built-in data sets, made from Debian packages, public models and seeded generators."""

import gzip
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vbench import Matrix
from vbench.datasets import documentation, generators, term_weights, time_series
from vbench.datasets.text_embeddings import embed_tokens, tokenize_distinct

FASHION_ROWS = 60_000
SIFT_ROWS = 502_000
SIFT_PER_IMAGE = 40_000
SIFT_LONGEST_SIDE = 2560
TEXT_ROWS = 202_000
DOCS_ROWS = 99_000
DOCS_QUERIES = 3000
RAND64_ROWS = 130_000
LATENT_PREFIX = "latent"


def load_fashion_mnist() -> Matrix:
    """Return Zalando's 70,000 images of clothing, with one dimension per pixel."""
    directory = Path("/usr/share/datasets/fashion-mnist")
    parts = [gzip.decompress((directory / f"{p}-images-idx3-ubyte.gz").read_bytes()) for p in ("train", "t10k")]
    return np.vstack([np.frombuffer(p, np.uint8, offset=16).reshape(-1, 784) for p in parts]).astype(np.float32)


def find_wallpapers() -> list[Path]:
    """Return one file per picture. Plasma ships several sizes of each, of which this keeps the largest."""
    pictures: dict[Path, Path] = {}
    for root in (Path("/usr/share/wallpapers"), Path("/usr/share/backgrounds")):
        files = [f for f in root.rglob("*") if f.suffix in (".jpg", ".png", ".webp") and not f.is_symlink()]
        for file in sorted(files, key=lambda f: (f.stat().st_size, f)):
            if "contents" in file.parts:
                pictures[Path(*file.parts[: file.parts.index("contents")])] = file
            else:
                pictures[file.with_name(re.sub(r"_\d+x\d+|-[ld](?=\.)", "", file.name))] = file
    return sorted(pictures.values())


def compute_sift_descriptors() -> Matrix:
    """Return OpenCV's SIFT descriptors of Debian's wallpapers."""
    import cv2

    detector = cv2.SIFT.create(nfeatures=SIFT_PER_IMAGE, contrastThreshold=0.02)
    descriptor_blocks = []
    for file in find_wallpapers():
        image = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        if image is None:
            raise ValueError(f"{file} is not an image that OpenCV can read")
        scale = min(1.0, SIFT_LONGEST_SIDE / max(image.shape))
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        _, descriptors = detector.detectAndCompute(image, None)
        if descriptors is not None:
            descriptor_blocks.append(descriptors)
    distinct = np.unique(np.vstack(descriptor_blocks).astype(np.uint8), axis=0)
    if len(distinct) < SIFT_ROWS:
        raise ValueError(f"the installed wallpapers yield {len(distinct)} descriptors, not {SIFT_ROWS}")
    return np.random.default_rng(0).permutation(distinct)[:SIFT_ROWS].astype(np.float32)


def read_definitions() -> Iterator[str]:
    """Yield WordNet's glosses, then the definitions of the Collaborative International Dictionary of English."""
    for part in ("noun", "verb", "adj", "adv"):
        for line in Path(f"/usr/share/wordnet/data.{part}").read_text().splitlines():
            if " | " in line:
                yield line.split(" | ", 1)[1].strip()
    with gzip.open("/usr/share/dictd/gcide.dict.dz", "rt", encoding="latin-1") as gcide:
        for paragraph in gcide.read().split("\n\n"):
            text = " ".join(re.sub(r"\[[^]]*\]|\\[^\\]*\\|[{}]|^\s*\d+\.", " ", paragraph).split())
            if len(text) >= 40:
                yield text


def compute_minilm_embeddings() -> Matrix:
    """Return all-MiniLM-L6-v2 embeddings of dictionary definitions."""
    return embed_tokens(sorted(tokenize_distinct(read_definitions(), TEXT_ROWS), key=len))


def compute_docs_embeddings() -> Matrix:
    """Return all-MiniLM-L6-v2 embeddings of paragraphs of software documentation."""
    count = DOCS_ROWS + DOCS_QUERIES
    sequences = tokenize_distinct(documentation.read_texts().paragraphs, count)
    if len(sequences) < count:
        raise ValueError(f"the installed documentation has {len(sequences)} distinct paragraphs, not {count}")
    return embed_tokens(sequences)


def load_xlmr_embeddings() -> Matrix:
    """Return the 250,002 token vectors of xlm-roberta-base."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("FacebookAI/xlm-roberta-base", "model.safetensors"), "numpy") as weights:
        return np.asarray(weights.get_tensor("roberta.embeddings.word_embeddings.weight"), np.float32)


def generate_rand64() -> Matrix:
    """Return vectors distributed uniformly on the unit sphere in 64 dimensions."""
    vectors = np.random.default_rng(0).standard_normal((RAND64_ROWS, 64))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


@dataclass(frozen=True)
class Corpus:
    """A built-in data set: the function that makes it and the Debian packages that it needs.

    If `row_count` is set, the vectors after the first `row_count` are its queries. `cache_suffix` must change whenever
    the vectors do, since the cache is keyed by name.
    """

    make: Callable[[], Matrix]
    packages: tuple[str, ...] = ()
    row_count: int | None = None
    cache_suffix: str = ""


def _define_series(
    source: time_series.SamplerFactory,
    row_count: int = time_series.ROW_COUNT,
    dimensions: int = time_series.DIMENSIONS,
    query_count: int = time_series.QUERY_COUNT,
) -> Corpus:
    return Corpus(
        partial(time_series.generate_series, source, row_count + query_count, dimensions), row_count=row_count
    )


def _define_latent(row_count: int, dimensions: int, cache_suffix: str = "") -> Corpus:
    return Corpus(partial(generators.generate_latent, row_count, dimensions), (), row_count, cache_suffix)


CORPORA = {
    "fashion": Corpus(load_fashion_mnist, ("dataset-fashion-mnist",), FASHION_ROWS),
    "sift": Corpus(
        compute_sift_descriptors,
        (
            "plasma-workspace-wallpapers",
            "gnome-backgrounds",
            "mate-backgrounds",
            "ukui-wallpapers",
            "lomiri-wallpapers",
            "lomiri-wallpapers-16.04",
            "lomiri-wallpapers-20.04",
        ),
    ),
    "minilm": Corpus(compute_minilm_embeddings, ("wordnet-base", "dict-gcide")),
    "docs": Corpus(compute_docs_embeddings, documentation.PACKAGES, DOCS_ROWS),
    "terms": Corpus(term_weights.compute_paragraph_weights, documentation.PACKAGES),
    "long-terms": Corpus(term_weights.compute_long_weights, documentation.PACKAGES),
    "xlmr": Corpus(load_xlmr_embeddings),
    "rand64": Corpus(generate_rand64),
    "dense": Corpus(generators.generate_dense, row_count=generators.ROW_COUNT),
    "sparse": Corpus(generators.generate_sparse, row_count=generators.ROW_COUNT),
    "heavy-tail": Corpus(generators.generate_heavy_tail, row_count=generators.ROW_COUNT),
    "norm-heavy": Corpus(generators.generate_norm_heavy, row_count=generators.ROW_COUNT),
    "gauss": Corpus(generators.generate_gauss, row_count=generators.LARGE_ROW_COUNT),
    # Its 3,000 further vectors are inserted.
    "latent96": Corpus(partial(generators.generate_latent, 1_002_000, 96), row_count=1_000_000),
    "latent128": _define_latent(5_000_000, 128),
    "latent768": _define_latent(1_000_000, 768),
    "latent1536": _define_latent(100_000, 1536, "-100000"),
    "latent3072": _define_latent(100_000, 3072, "-100000"),
    "walk": _define_series(time_series.make_walk_sampler),
    "smooth": _define_series(time_series.make_smooth_sampler),
    "spikes": _define_series(time_series.make_spikes_sampler),
    "counts": _define_series(time_series.make_counts_sampler),
    "gaussian": _define_series(time_series.make_gaussian_sampler),
    "music": Corpus(time_series.load_music, ("asterisk-moh-opsound-wav",), time_series.ROW_COUNT),
    "long-walks": _define_series(time_series.make_walk_sampler, row_count=200, dimensions=1_000_000, query_count=50),
    "many-walks": _define_series(time_series.make_walk_sampler, row_count=20_000),
}
