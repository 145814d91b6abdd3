"""Compiles the harness's C programs."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from vbench.workspace import BENCH_DIRECTORY


def get_pg_config() -> str:
    return os.environ.get("PG_CONFIG", "pg_config")


@cache
def get_build_directory() -> Path:
    """Return a temporary directory that is removed when this process exits."""
    path = Path(tempfile.mkdtemp(prefix="vbench-"))
    atexit.register(shutil.rmtree, path)
    return path


def compile_program(name: str, *arguments: str) -> Path:
    program = get_build_directory() / name
    subprocess.run(
        ["cc", "-std=gnu23", "-O2", "-Wall", "-Wextra", "-o", program, BENCH_DIRECTORY / f"{name}.c", *arguments],
        check=True,
    )
    return program
