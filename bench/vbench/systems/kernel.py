"""Compiles kernel.c and runs it."""

import subprocess
from functools import cache
from pathlib import Path

from vbench.systems import compiler
from vbench.workspace import BENCH_DIRECTORY


@cache
def _compile_kernel_program() -> Path:
    """Compile kernel.c. The Makefile compiles the SIMD code, with the extension's compiler and flags."""
    root = BENCH_DIRECTORY.parent
    objects = [source.relative_to(root).with_suffix(".o") for source in root.glob("src/core/simd/*.c")]
    make = ["make", "--silent", "-f", str(root / "Makefile"), f"PG_CONFIG={compiler.get_pg_config()}"]
    subprocess.run([*make, *objects], cwd=compiler.get_build_directory(), check=True)
    return compiler.compile_program(
        "kernel", f"-I{root / 'src'}", *(str(compiler.get_build_directory() / o) for o in objects), "-lm"
    )


def time_pair_kernel(row_count: int, dimensions: int, segment_rows: int) -> float:
    """Return the seconds of all the calls that a build makes to the all-pairs kernel, on CPU-cached data."""
    return float(
        subprocess.check_output([_compile_kernel_program(), str(row_count), str(dimensions), str(segment_rows)])
    )
