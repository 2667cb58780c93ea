import pytest
from support.jobs import Job


@pytest.fixture
def job(project):
    with Job(project) as job:
        yield job
