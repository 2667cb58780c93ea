import os

import pytest
from protocols.provider import Provider


@pytest.fixture(scope="module", autouse=True)
def clean_environment():
    """No proxy, endpoint or cloud profile of the machine may draw an SDK away from the test's own server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().endswith("_PROXY") or name.startswith(
                ("AWS_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "OLLAMA")
            ):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        yield


@pytest.fixture(scope="module")
def listening():
    with Provider() as server:
        yield server


@pytest.fixture
def provider(listening):
    listening.seen.clear()
    listening.abort = False
    return listening
