"""Progress messages, prefixed with the elapsed time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_START_TIME = time.monotonic()


def log_progress(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _START_TIME), 60)
    print(f"[{minutes:3}:{seconds:02}] {message}", flush=True)


@contextmanager
def log_duration(description: str) -> Iterator[None]:
    log_progress(f"{description} ...")
    start = time.monotonic()
    yield
    log_progress(f"{description}: {time.monotonic() - start:.1f} s")
