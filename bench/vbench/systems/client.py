"""Compiles client.c and controls it through a pipe."""

import math
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vbench import BenchError, Ids, K
from vbench.systems import compiler
from vbench.systems.column_types import Bytes


@cache
def _compile_client() -> Path:
    include, lib = subprocess.check_output(
        [compiler.get_pg_config(), "--includedir", "--libdir"], text=True
    ).splitlines()
    # A temporary server's libdir holds symbolic links, and may be removed while the client is still needed.
    runtime_directory = Path(lib, "libpq.so").resolve().parent
    return compiler.compile_program("client", f"-I{include}", f"-L{lib}", f"-Wl,-rpath,{runtime_directory}", "-lpq")


@dataclass
class Client:
    """One connection of client.c. Its current statement is prepared under the name `timed`."""

    process: "subprocess.Popen[str]"
    parameters_file: Path
    ids_file: Path
    k: int = K
    query_count: int = 0

    def send_command(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def read_response(self) -> str:
        assert self.process.stdout
        response: str = self.process.stdout.readline()
        if not response:
            raise BenchError("the client process exited unexpectedly")
        return response.rstrip("\n")

    def execute(self, line: str) -> str:
        """Run one line of SQL or one client command, and return the response: for SQL, the first value."""
        self.send_command(line)
        return self.read_response()

    def set_statement(
        self, statement: str, parameters: Sequence[Bytes], k: int = K, binary: bool = True, prepared: bool = True
    ) -> None:
        """Set the statement that passes run. `parameters` has one or two arrays, each with one row per query."""
        np.hstack(parameters).tofile(self.parameters_file)
        self.k, self.query_count = k, len(parameters[0])
        first_length, second_length, *_ = (*(values.shape[1] for values in parameters), 0)
        self.execute(f"use {self.query_count} {k} {binary:d} {prepared:d} {first_length} {second_length} {statement}")

    def run_queries(self, count: int, time_budget: float, start: int = 0) -> tuple[Ids, float, bool]:
        """Run `count` queries from the index `start`, stopping after `time_budget` seconds.

        Return their result ids, the elapsed seconds, and whether the last query was cancelled.
        """
        seconds, cancelled = self.execute(f"pass {start} {count} {time_budget}").split()
        return np.fromfile(self.ids_file, np.int64).reshape(-1, self.k), float(seconds), cancelled == "1"

    def run_pass(self, queries: range | None = None) -> tuple[Ids, float]:
        """Run each of `queries`, by default all, and return the result ids and the elapsed seconds."""
        queries = range(self.query_count) if queries is None else queries
        ids, seconds, cancelled = self.run_queries(len(queries), math.inf, queries.start)
        if cancelled:
            raise BenchError("a query was cancelled")
        return ids, seconds

    def get_latencies(self) -> list[float]:
        """Return the seconds of each query of the last pass."""
        return list(map(float, self.execute("latencies").split()))


def measure_concurrent_rate(clients: Sequence[Client], seconds: float) -> float:
    """Run all `clients` concurrently for `seconds`, and return their total statements per second."""
    for client in clients:
        client.send_command(f"for {seconds}")
    return sum(float(client.read_response()) for client in clients)


@contextmanager
def start_client(database: str) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="vbench-") as directory:
        files = Path(directory, "parameters"), Path(directory, "ids")
        command = list(map(str, (_compile_client(), database, *files)))
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield Client(process, *files)


@contextmanager
def start_with_statement(
    database: str, statement: str, parameters: Bytes, k: int = K, binary: bool = True
) -> Iterator[Client]:
    with start_client(database) as client:
        client.set_statement(statement, [parameters], k, binary)
        yield client
