"""The server settings for this machine, and the description of both that accompanies the results."""

import os
import platform
import re
import subprocess
from collections.abc import Mapping
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from vbench.systems.database import Database
from vbench.workspace import BENCH_DIRECTORY

MEMORY_MB = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**20

SERVER_SETTINGS = {
    "shared_buffers": f"{MEMORY_MB * 2 // 5}MB",
    "maintenance_work_mem": f"{MEMORY_MB // 6}MB",
    # Builds write and flush WAL as they do in production.
    "fsync": "on",
    "synchronous_commit": "on",
    "wal_level": "replica",
    # No background work during a timed step.
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "16GB",
}


def get_server_settings(shared_buffers: str | None) -> dict[str, str]:
    return SERVER_SETTINGS | ({"shared_buffers": shared_buffers} if shared_buffers else {})


def make_server_command(
    scripts_directory: Path, settings: Mapping[str, str], keep: Path | None = None, build: Path | None = None
) -> list[str]:
    """Return a with-server command line, to which the caller appends the command to run."""
    command = [str(scripts_directory / "with-server"), "--pg", "conda"]
    for option, directory in (("--keep", keep), ("--build", build)):
        if directory:
            command += [option, str(directory.resolve())]
    for name, value in settings.items():
        command += ["-c", f"{name}={value}"]
    return command


def _describe_processor() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    simd = [flag for flag in ("avx2", "avx512f", "asimd") if flag in cpuinfo.split()]
    return f"{model[1] if model else platform.machine()} ({', '.join(simd)})"


def _describe_commit() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.check_output(command, cwd=BENCH_DIRECTORY, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def describe_environment(db: Database, command: str) -> dict[str, str]:
    extensions = db.execute(
        "SELECT string_agg(extname || ' ' || extversion, ', ') FROM pg_extension WHERE extname IN ('vector', 'vsearch')"
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in ("hnswlib", "faiss-cpu", "rabitqlib"))
    return {
        "Date": datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
        "Commit": _describe_commit(),
        "Command": command,
        "Hardware": f"{_describe_processor()}, {os.cpu_count()} cores, {MEMORY_MB / 1024:.0f} GB",
        "Versions": f"PostgreSQL {db.execute('SHOW server_version')}, {extensions}, {libraries}",
        "Settings": ", ".join(f"{name}={db.execute(f'SHOW {name}')}" for name in SERVER_SETTINGS),
    }
