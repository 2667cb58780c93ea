import pytest
from grading.intent.teams import team_model

from tripup.demo.backend import Backend
from tripup.demo.shop import Shop


@pytest.fixture
def team_shop(project):
    with Backend(team_model, Shop()) as backend:
        project.use(backend).env |= {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
        yield backend
