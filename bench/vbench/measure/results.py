"""The results of a run, and their JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vbench import BenchError
from vbench.measure.curves import CurvePoint

BASELINE = "pgvector"
# The system that is an earlier revision of vsearch.
RELEASE = "release"
# pgvector can index longer vectors only as halfvec.
MAX_PGVECTOR_DIMENSIONS = 2000


def get_baseline_column_type(column_type: str | None, dimensions: int = 0) -> str:
    """Return the type on which pgvector is measured for comparison with `column_type`.

    pgvector has no index for real[], and the in-memory libraries have no column type.
    """
    if column_type in ("bit", "sparsevec"):
        return column_type
    return "halfvec" if column_type == "halfvec" or dimensions > MAX_PGVECTOR_DIMENSIONS else "vector"


@dataclass
class IndexResult:
    """The measurements of one system's index. `curve` is empty if the index was built only to measure its size."""

    system: str
    column_type: str | None
    row_count: int
    build_seconds: float
    index_bytes: int | None = None
    reused: bool = False
    options: str = ""
    plan: Any = None
    curve: list[CurvePoint] = field(default_factory=list)
    build_peaks: dict[str, int] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.system} {self.column_type}" if self.column_type else self.system

    def find_baseline(self, entries: list["IndexResult"]) -> "IndexResult | None":
        baseline_key = (BASELINE, get_baseline_column_type(self.column_type))
        return next((e for e in entries if (e.system, e.column_type) == baseline_key and e is not self), None)


@dataclass
class Trial:
    """The measurements of one system in one variant of a workload other than knn."""

    system: str
    variant: str
    metrics: dict[str, float]
    options: str = ""
    comment: str = ""
    notes: dict[str, str] = field(default_factory=dict)

    def find_baseline(self, trials: list["Trial"]) -> "Trial | None":
        return next((t for t in trials if (t.system, t.variant) == (BASELINE, self.variant) and t is not self), None)


@dataclass
class Case:
    """One workload on one data set with one metric.

    Ratios are computed only within a case, where the systems were measured in alternation.
    """

    dataset: str
    metric: str
    row_count: int
    dimensions: int
    query_count: int
    entries: list[IndexResult] = field(default_factory=list)
    workload: str = "knn"
    trials: list[Trial] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.dataset} {self.row_count:,} x {self.dimensions}, {self.metric}"


@dataclass
class Run:
    environment: dict[str, str]
    cases: list[Case] = field(default_factory=list)


CaseTrials = list[tuple[Case, Trial]]


def find_trials(cases: list[Case], workload: str, *variants: str) -> CaseTrials:
    """Return the trials of `workload` that have one of `variants`, or all its trials if none is given."""
    trials = [(case, trial) for case in cases if case.workload == workload for trial in case.trials]
    return [(case, trial) for case, trial in trials if not variants or trial.variant in variants]


def save_run(run: Run, path: Path) -> None:
    partial_path = path.with_suffix(".partial")
    partial_path.write_text(json.dumps(asdict(run), indent=1) + "\n")
    partial_path.replace(path)


def load_run(path: Path) -> Run:
    def parse_entry(fields: dict[str, Any]) -> IndexResult:
        curve = [CurvePoint(**point) for point in fields.pop("curve")]
        return IndexResult(**fields, curve=curve)

    def parse_case(fields: dict[str, Any]) -> Case:
        entries = [parse_entry(e) for e in fields.pop("entries")]
        trials = [Trial(**trial) for trial in fields.pop("trials", [])]
        return Case(**fields, entries=entries, trials=trials)

    try:
        run = json.loads(path.read_text())
        return Run(run["environment"], [parse_case(c) for c in run["cases"]])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BenchError(f"{path} is not a results.json of this harness: {error}") from error


def remove_superseded_cases(runs: list[Run]) -> list[Run]:
    """Return `runs` without the cases that a later run repeats."""
    last_runs = {(case.title, case.workload): run for run in runs for case in run.cases}
    kept = [Run(run.environment, [c for c in run.cases if last_runs[c.title, c.workload] is run]) for run in runs]
    return [run for run in kept if run.cases]
