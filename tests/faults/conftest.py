import pytest
from faults.desk import Desk

from tripup.core import registry

registry.load_all()


@pytest.fixture
def desk(project):
    with Desk() as backend:
        project.use(backend)
        yield backend
