"""Compares the CPU times of two backends that do the same work in alternation."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import numpy as np

from vbench.datasets.dataset import SEED

BOOTSTRAP_RESAMPLES = 2000

# One value for each of the two backends.
Pair = Sequence[float]


@dataclass(frozen=True)
class Task:
    """Work for the backend `pid`. `run` takes the step number, and returns when the backend is idle."""

    pid: int
    run: Callable[[int], object]


def get_cpu_seconds(pid: int) -> float:
    """Return the user and system CPU time of process `pid`."""
    # This is the clock id that clock_getcpuclockid() returns on Linux. Python does not expose that function.
    return time.clock_gettime(~pid << 3 | 2)


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Run this process and its new children on one core during the block."""
    original = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(original)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, original)


@contextmanager
def pin_with_servers(postmaster_pids: Sequence[int]) -> Iterator[None]:
    """Like pin_to_one_core(), but also for the backends that `postmaster_pids` start during the block."""
    original = os.sched_getaffinity(0)
    with pin_to_one_core():
        for pid in postmaster_pids:
            os.sched_setaffinity(pid, os.sched_getaffinity(0))
        try:
            yield
        finally:
            for pid in postmaster_pids:
                os.sched_setaffinity(pid, original)


def time_alternately(tasks: Sequence[Task], step_count: int, first_step: int = 0) -> Pair:
    """Run `step_count` steps of both `tasks`, and return the mean CPU seconds per step of each.

    Odd steps run the tasks in reverse order, which cancels any advantage of running first. The backends are moved to
    this process's core (see pin_to_one_core()), since cores may differ in speed.
    """
    totals = [0.0, 0.0]
    for task in tasks:
        os.sched_setaffinity(task.pid, os.sched_getaffinity(0))
    for step in range(first_step, first_step + step_count):
        for index in (1, 0) if step % 2 else (0, 1):
            start = get_cpu_seconds(tasks[index].pid)
            tasks[index].run(step)
            totals[index] += get_cpu_seconds(tasks[index].pid) - start
    return [total / step_count for total in totals]


def summarize_pairs(pairs: Sequence[Pair]) -> dict[str, float]:
    """Return the medians of the (old, new) times and of new / old, with a 95% bootstrap interval for the latter."""
    ratios = [new / old for old, new in pairs]
    resamples = np.random.default_rng(SEED).choice(ratios, (BOOTSTRAP_RESAMPLES, len(ratios)))
    low, high = np.quantile(np.median(resamples, axis=1), (0.025, 0.975))
    return {
        "old_seconds": median(old for old, _ in pairs),
        "new_seconds": median(new for _, new in pairs),
        "ratio": median(ratios),
        "ratio_low": float(low),
        "ratio_high": float(high),
        "rounds": len(pairs),
    }
