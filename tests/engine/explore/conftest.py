"""Fixtures for the tests of `tripup explore`."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def explore(project):
    """Runs `tripup explore`. The result has its JSON `report`, and the first scenario's exploration as `found`."""

    def run(*words):
        ran = project.tripup("explore", "--json", "-", *words)
        ran.report = json.loads(ran.out) if ran.out else None
        ran.found = ran.report and ran.report["scenarios"][0]["exploration"]
        return ran

    return run


@pytest.fixture
def benchmark_modules(monkeypatch):
    """Makes the modules of the explore benchmark importable."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "explore")
