"""Measures the memory of a local process together with its parallel workers."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vbench import BenchError

# Linux's high-water mark includes the shared buffers that a backend has accessed, so memory is polled instead. The
# interval is POLL_FRACTION of the elapsed time, within these bounds, since a parallel build may need every core.
MIN_POLL_SECONDS = 0.002
MAX_POLL_SECONDS = 0.05
POLL_FRACTION = 0.01
DSM_SEGMENT_PATTERN = re.compile(r"/dev/shm/PostgreSQL\.\d+$", re.MULTILINE)
STAT_BLOCK_BYTES = 512


@dataclass
class PeakUsage:
    """Peak private memory, PostgreSQL dynamic shared memory, and number of processes."""

    private_bytes: int = 0
    shared_bytes: int = 0
    process_count: int = 1


def _read_proc_file(pid: int, name: str) -> str:
    """Return the contents of /proc/`pid`/`name`, or an empty string if the process has exited."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _read_status_field(pid: int, field: str) -> int:
    match = re.search(rf"^{field}:\s*(\d+)", _read_proc_file(pid, "status"), re.MULTILINE)
    return int(match[1]) if match else 0


def _find_parallel_workers(leader: int, parent: int) -> list[int]:
    title = re.compile(rf"parallel worker for PID {leader}\b")
    siblings = map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split())
    return [pid for pid in siblings if title.search(_read_proc_file(pid, "cmdline"))]


def _get_shared_bytes(pid: int) -> int:
    total = 0
    for segment in set(DSM_SEGMENT_PATTERN.findall(_read_proc_file(pid, "maps"))):
        with suppress(FileNotFoundError):
            total += STAT_BLOCK_BYTES * Path(segment).stat().st_blocks
    return total


@contextmanager
def track_peak_usage(pid: int) -> Iterator[PeakUsage]:
    """Yield the peak usage of process `pid` and its parallel workers, which is updated until the block ends."""
    peak, stop_event, start, parent = PeakUsage(), threading.Event(), time.monotonic(), _read_status_field(pid, "PPid")

    def record_sample() -> None:
        pids = [pid, *_find_parallel_workers(pid, parent)]
        peak.private_bytes = max(
            peak.private_bytes, sum(1024 * _read_status_field(process, "RssAnon") for process in pids)
        )
        peak.shared_bytes = max(peak.shared_bytes, _get_shared_bytes(pid))
        peak.process_count = max(peak.process_count, len(pids))

    def poll() -> None:
        while not stop_event.wait(
            min(max(POLL_FRACTION * (time.monotonic() - start), MIN_POLL_SECONDS), MAX_POLL_SECONDS)
        ):
            record_sample()

    if not parent:
        raise BenchError(f"process {pid} has exited")
    record_sample()
    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield peak
    finally:
        stop_event.set()
        thread.join()
    record_sample()
