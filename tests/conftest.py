import os
import shutil
import sys
from pathlib import Path

import pytest
from support.browser import chromium
from support.project import Project

from tripup.demo.backend import Backend
from tripup.demo.shop import Shop, refunding_model
from tripup.sandbox.process.machine import cores

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(project):
    """Copies one of examples/ into the project, where `python` is this interpreter."""
    project.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return lambda name: shutil.copytree(ROOT / "examples" / name, project.folder, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def browser():
    """By the module: Playwright holds the thread's event loop while it is open."""
    with chromium() as opened:
        yield opened


@pytest.fixture
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def shop(project):
    """The demo's backend, with the project pointed at it. `shop.service.refunds` is what it really paid."""
    with Backend(refunding_model, Shop()) as backend:
        project.use(backend)
        yield backend


def pytest_xdist_auto_num_workers():
    """One more than the cores, since tests also wait for their agents' timers and servers."""
    return cores() + 1
