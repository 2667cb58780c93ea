"""The scripted model that the sandbox's end-to-end tests share."""

import pytest
from support.postgres import running_server
from support.shell import follow

from tripup.demo.backend import Backend


@pytest.fixture
def model(project, tmp_path):
    """A backend whose `script` a test sets. The agent's home and temporary folders lie beside the project."""
    for variable, name in (("HOME", "home"), ("TMPDIR", "tmp")):
        (tmp_path / name).mkdir()
        project.env[variable] = str(tmp_path / name)
    with Backend(follow([])) as backend:
        project.use(backend)
        yield backend


@pytest.fixture(scope="session")
def server():
    """The URL of a PostgreSQL server of the tests' own."""
    with running_server() as url:
        yield url
