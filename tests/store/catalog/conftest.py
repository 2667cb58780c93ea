import pytest


@pytest.fixture(autouse=True)
def _always(in_a_fresh_folder):
    """Every test here files runs in the working folder."""
