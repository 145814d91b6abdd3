"""The streams of ETAR's paper, as seeded lists of operations. This module does not access a database."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from vbench import Ids, Matrix
from vbench.datasets import generators
from vbench.datasets.dataset import SEED, Dataset

QUERY, INSERT, REPLACE, DELETE = KINDS = ("query", "insert", "replace", "delete")

CHANGES_PER_CHECK = 250
# The paper compacts when dead rows reach both this fraction of all rows and this count.
VACUUM_DEAD_FRACTION, VACUUM_DEAD_ROWS = 0.1, 1024
BURST_PERIOD, BURST_STEPS = 500, 100
# The distance of a center from the origin. At 256 dimensions, it lets the few new rows appear in a top 10.
CENTER_DISTANCE = 6.0

# Returns the percentage of each of KINDS at a step.
OperationMix = Callable[[int], tuple[int, int, int, int]]


class VectorSource:
    """Generates rows and queries distributed like the set `dense`: N(0, 1) around the origin."""

    initial_set = "dense"

    def __init__(self, rng: np.random.Generator, dimensions: int, step_count: int) -> None:
        self._rng, self._dimensions, self._step_count = rng, dimensions, step_count
        directions = self.sample_noise(step_count // BURST_PERIOD + 1)
        self._centers: Matrix = CENTER_DISTANCE * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def sample_noise(self, count: int) -> Matrix:
        return self._rng.standard_normal((count, self._dimensions), np.float32)

    def sample_row(self, step: int) -> Matrix:
        return self.sample_noise(1)

    def shift_queries(self, step: int, noise: Matrix) -> Matrix:
        return noise


class NormHeavySource(VectorSource):
    initial_set = "norm-heavy"

    def sample_row(self, step: int) -> Matrix:
        return self.sample_noise(1) * generators.sample_norm_factors(self._rng, 1)


class DriftingSource(VectorSource):
    """The center of rows and queries moves along a straight line."""

    def sample_row(self, step: int) -> Matrix:
        return self.shift_queries(step, self.sample_noise(1))

    def shift_queries(self, step: int, noise: Matrix) -> Matrix:
        return np.asarray(noise + self._centers[0] * (step / self._step_count), np.float32)


def _is_in_burst(step: int) -> bool:
    return step % BURST_PERIOD < BURST_STEPS


class BurstySource(VectorSource):
    """Each burst's rows have their own center, which half of the queries share until the next burst."""

    def sample_row(self, step: int) -> Matrix:
        return np.asarray(self.sample_noise(1) + self._centers[step // BURST_PERIOD] * _is_in_burst(step), np.float32)

    def shift_queries(self, step: int, noise: Matrix) -> Matrix:
        is_shifted = (step + np.arange(len(noise))[:, None]) % 2 == 0
        return np.asarray(noise + self._centers[step // BURST_PERIOD] * is_shifted, np.float32)


@dataclass(frozen=True)
class Scenario:
    """`step_count` is for the paper's 50,000 rows. Unless `deletes_oldest` is set, random rows are deleted."""

    mix: OperationMix
    source: type[VectorSource]
    deletes_oldest: bool = False
    step_count: int = 5000


SCENARIOS = {
    "append-only": Scenario(lambda _: (85, 15, 0, 0), DriftingSource),
    "query-heavy drift": Scenario(lambda _: (95, 3, 1, 1), DriftingSource, deletes_oldest=True),
    "balanced churn": Scenario(lambda _: (70, 10, 10, 10), NormHeavySource),
    "burst ingest": Scenario(lambda step: (20, 70, 5, 5) if _is_in_burst(step) else (92, 4, 2, 2), BurstySource),
    "sliding window": Scenario(
        lambda step: ((0, 100, 0, 0), (0, 0, 0, 100), (100, 0, 0, 0))[step % 3], DriftingSource, deletes_oldest=True
    ),
    "high churn": Scenario(lambda _: (40, 15, 15, 30), DriftingSource, step_count=20_000),
}


@dataclass(frozen=True)
class Operation:
    """One statement.

    `vector` is a one-row matrix: the query, or the new row `new_id`. `old_id` is the row that is deleted or replaced.
    """

    kind: str
    vector: Matrix | None = None
    new_id: int | None = None
    old_id: int | None = None


@dataclass(frozen=True)
class Vacuum:
    pass


@dataclass(frozen=True)
class RecallCheck:
    """A request to measure recall on `queries` while the table contains `live_ids`."""

    step: int
    queries: Matrix
    live_ids: Ids


Event = Operation | Vacuum | RecallCheck


def _generate_events(scenario: Scenario, initial_data: Dataset) -> Iterator[Event]:
    row_count, dimensions = initial_data.rows.shape
    step_count = max(1, scenario.step_count * row_count // generators.ROW_COUNT)
    rng = np.random.default_rng(SEED)
    source = scenario.source(rng, dimensions, step_count)
    live_ids, next_id, change_count, dead_count = list(range(row_count)), row_count, 0, 0
    for step in range(step_count):
        kind = KINDS[rng.choice(len(KINDS), p=np.divide(scenario.mix(step), 100))]
        operation = Operation(kind, source.shift_queries(step, source.sample_noise(1)) if kind == QUERY else None)
        if kind in (REPLACE, DELETE):
            operation = replace(
                operation, old_id=live_ids.pop(0 if scenario.deletes_oldest else rng.integers(len(live_ids)))
            )
            dead_count += 1
        if kind in (INSERT, REPLACE):
            operation = replace(operation, vector=source.sample_row(step), new_id=next_id)
            live_ids.append(next_id)
            next_id += 1
        yield operation
        change_count += kind != QUERY
        if dead_count >= max(VACUUM_DEAD_ROWS, VACUUM_DEAD_FRACTION * (len(live_ids) + dead_count)):
            yield Vacuum()
            dead_count = 0
        if (kind != QUERY and change_count % CHANGES_PER_CHECK == 0) or step == step_count - 1:
            yield RecallCheck(step + 1, source.shift_queries(step, initial_data.queries), np.array(live_ids))


@dataclass(frozen=True)
class Stream:
    """The events of a scenario. `data` has every row that the table ever contains, indexed by id."""

    events: list[Event]
    data: Dataset


def make_stream(scenario: Scenario, initial_data: Dataset) -> Stream:
    events = list(_generate_events(scenario, initial_data))
    added = [e.vector for e in events if isinstance(e, Operation) and e.new_id is not None and e.vector is not None]
    return Stream(events, replace(initial_data, rows=np.vstack([initial_data.rows, *added])))
