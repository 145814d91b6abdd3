"""The benchmark harness of vsearch; bench/README.md is its manual."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Ids = NDArray[np.int64]

# The default LIMIT of a query.
K = 10


class BenchError(Exception):
    """An expected failure, which is reported by its message without a traceback."""
