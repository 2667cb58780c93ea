"""Fixtures for the tests of `tripup explore`."""

import json
from pathlib import Path

import pytest

from tripup.core.registry import load_all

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


@pytest.fixture
def rig(benchmark_modules):
    """Makes an in-memory runner with a budget, for an agent or for the name of a planted bug."""
    from planted import BUGS
    from rig import Rig

    load_all()
    return lambda name, budget: Rig(BUGS[name][0] if isinstance(name, str) else name, budget)
