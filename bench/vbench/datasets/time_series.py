"""Long time series for the L-infinity metric: five seeded generators, and windows of audio recordings."""

import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vbench import Matrix

SEED = 0
ROW_COUNT = 2000
QUERY_COUNT = 100
DIMENSIONS = 20_000
FREQUENCY_COUNT = 32
CLUSTER_COUNT = 20
SPIKE_WIDTH = 5
MUSIC_DIRECTORY = Path("/usr/share/asterisk/moh")
MUSIC_PIECES = (
    "macroform-cold_day",
    "macroform-robot_dity",
    "macroform-the_simplicity",
    "manolo_camp-morning_coffee",
    "reno_project-system",
)

Series = NDArray[np.float64]
# Samples the parameters that all series of a set share, and returns a function that samples one series.
SamplerFactory = Callable[[np.random.Generator, int], Callable[[], Series]]


def make_walk_sampler(rng: np.random.Generator, dimensions: int) -> Callable[[], Series]:
    return lambda: rng.standard_normal(dimensions).cumsum()


def make_smooth_sampler(rng: np.random.Generator, dimensions: int) -> Callable[[], Series]:
    frequencies = np.arange(1, FREQUENCY_COUNT + 1)[:, None]
    angles = 2 * np.pi * frequencies * np.arange(dimensions) / dimensions
    waves = np.vstack([np.sin(angles) / frequencies, np.cos(angles) / frequencies])
    return lambda: rng.standard_normal(len(waves)) @ waves + rng.normal(0, 0.05, dimensions)


def make_spikes_sampler(rng: np.random.Generator, dimensions: int) -> Callable[[], Series]:
    templates = rng.normal(0, 4 / np.sqrt(dimensions), (CLUSTER_COUNT, dimensions)).cumsum(axis=1)

    def sample() -> Series:
        values: Series = templates[rng.integers(CLUSTER_COUNT)] + rng.normal(0, 0.1, dimensions)
        for start in rng.integers(dimensions - SPIKE_WIDTH + 1, size=rng.poisson(3)):
            values[start : start + SPIKE_WIDTH] += rng.choice([-1, 1]) * rng.lognormal(0.5, 0.5)
        return values

    return sample


def make_counts_sampler(rng: np.random.Generator, dimensions: int) -> Callable[[], Series]:
    weights = 1 / np.arange(1, dimensions + 1)
    topics = [rng.permutation(dimensions) for _ in range(CLUSTER_COUNT)]

    def sample() -> Series:
        tokens = rng.choice(dimensions, round(rng.lognormal(7, 0.5)), p=weights / weights.sum())
        tokens[::2] = topics[rng.integers(CLUSTER_COUNT)][tokens[::2]]
        return np.bincount(tokens, minlength=dimensions).astype(np.float64)

    return sample


def make_gaussian_sampler(rng: np.random.Generator, dimensions: int) -> Callable[[], Series]:
    return lambda: rng.standard_normal(dimensions)


def generate_series(make_sampler: SamplerFactory, count: int, dimensions: int) -> Matrix:
    sample = make_sampler(np.random.default_rng(SEED), dimensions)
    return np.fromiter((sample() for _ in range(count)), np.dtype((np.float32, dimensions)), count)


def extract_windows(recordings: list[Matrix], count: int, length: int) -> Matrix:
    """Return `count` windows of `length` samples, evenly spaced over the offsets that fit in one recording."""
    views = [np.lib.stride_tricks.sliding_window_view(recording, length) for recording in recordings]
    offsets = np.cumsum([0, *map(len, views)])
    positions = np.linspace(0, offsets[-1] - 1, count).astype(int)
    recording_indexes = np.searchsorted(offsets, positions, "right") - 1
    return np.array(
        [views[index][position - offsets[index]] for index, position in zip(recording_indexes, positions, strict=True)]
    )


def _read_wave(path: Path) -> Matrix:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / np.float32(2**15)


def load_music() -> Matrix:
    """Return the rows followed by the queries.

    The queries are from the middle tenth of each recording, which no row overlaps.
    """
    pieces = [_read_wave(MUSIC_DIRECTORY / f"{name}.wav") for name in MUSIC_PIECES]
    parts = [np.split(piece, [len(piece) * 9 // 20, len(piece) * 11 // 20]) for piece in pieces]
    rows = extract_windows([part for before, _, after in parts for part in (before, after)], ROW_COUNT, DIMENSIONS)
    return np.vstack([rows, extract_windows([middle for _, middle, _ in parts], QUERY_COUNT, DIMENSIONS)])
