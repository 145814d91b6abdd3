"""Starts a temporary server for a git revision of vsearch, with that revision's own scripts/with-server."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from vbench import BenchError
from vbench.systems import environment
from vbench.workspace import BENCH_DIRECTORY, get_cache_directory

# The command that with-server runs. It prints its environment, and keeps the server up until its input closes.
REPORT_AND_WAIT = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"

T = TypeVar("T")


def resolve_revision(revision: str, option: str = "--revisions") -> str:
    """Return the hash of the commit that `revision`, the value of `option`, names."""
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    result = subprocess.run(command, cwd=BENCH_DIRECTORY, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise BenchError(f"{option}: '{revision}' is not a commit of this git repository")
    return result.stdout.strip()


def _extract_source(commit: str, directory: Path) -> None:
    """Put the files of `commit` in `directory`, unless it exists."""
    if directory.exists():
        return
    directory.parent.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=BENCH_DIRECTORY.parent)
    # Extract and then rename, so that an interrupted run leaves no incomplete tree.
    partial_directory = Path(tempfile.mkdtemp(dir=directory.parent))
    subprocess.run(["tar", "--extract"], input=archive, cwd=partial_directory, check=True)
    partial_directory.replace(directory)


@contextmanager
def start_server(commit: str, settings: Mapping[str, str], keep: Path | None = None) -> Iterator[dict[str, str]]:
    """Yield the environment variables of a client of a new server that has `commit` installed.

    The source and the object files stay in the cache, so each commit is compiled once. `keep` is as in --keep.
    """
    directory = get_cache_directory() / "revisions" / commit
    _extract_source(commit, directory / "source")
    command = environment.make_server_command(directory / "source" / "scripts", settings, keep, directory / "build")
    command += [sys.executable, "-c", REPORT_AND_WAIT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        variables = process.stdout.readline()
        if not variables:
            raise BenchError(f"scripts/with-server of commit {commit[:7]} failed")
        yield json.loads(variables)


@contextmanager
def use_server(variables: Mapping[str, str]) -> Iterator[None]:
    """Replace the environment with `variables` from start_server(), so that new connections go to that server."""
    original = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)


@contextmanager
def enter_on_server(variables: Mapping[str, str], manager: AbstractContextManager[T]) -> Iterator[T]:
    """Enter and exit `manager` under use_server(), but leave the environment unchanged during the block."""
    stack = ExitStack()
    try:
        with use_server(variables):
            value = stack.enter_context(manager)
        yield value
    finally:
        with use_server(variables):
            stack.__exit__(*sys.exc_info())
