"""The paths of the source tree and the cache, and arrays stored in the cache."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vbench.progress import log_duration

BENCH_DIRECTORY = Path(__file__).resolve().parents[1]
SCRIPTS_DIRECTORY = BENCH_DIRECTORY.parent / "scripts"


def get_cache_directory() -> Path:
    """Return VSEARCH_CACHE, which bench/python sets from scripts/cache-dir."""
    return Path(os.environ["VSEARCH_CACHE"])


def load_or_compute_array(name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """Return the cached array `name`, memory-mapped. If it is not cached, call `compute` and store the result."""
    path = get_cache_directory() / f"{name}.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        # A concurrent run waits for the array instead of computing it again.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            # Write and then rename, so that an interrupted run leaves no truncated array.
            partial_path = path.with_suffix(".partial.npy")
            with log_duration(f"computing {name}"):
                np.save(partial_path, compute())
            partial_path.replace(path)
    return np.asarray(np.load(path, mmap_mode="r"))
