from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _use_temporary_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("VSEARCH_CACHE", str(tmp_path))
