"""Renders results for the tests of the report tables."""

import tempfile
from pathlib import Path

from vbench.measure import results
from vbench.measure.results import Case, Run
from vbench.report import document


def render_runs(*runs: list[Case]) -> str:
    """Save and reload each list of cases as a run, and return the Markdown with its whitespace collapsed."""
    loaded_runs = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "results.json")
        for cases in runs:
            results.save_run(Run({}, cases), path)
            loaded_runs.append(results.load_run(path))
    return " ".join(document.render_markdown(loaded_runs).split())
