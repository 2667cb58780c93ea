"""Recordings that a released tripup wrote. Every later one must replay them: add samples, and never change these."""

import shutil
import sys
from pathlib import Path

import pytest

from tripup.store.recording.file import RECORDING_FORMAT

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = {
    "lost-reply,on=http:POST /refunds": "recovered",  # a read recorded after the write
    "server-error,on=http:POST /refunds": "recovered",  # the same read, with that write taken out
    "stream-cut,on=model": "silent",
}


@pytest.mark.parametrize("version", range(1, RECORDING_FORMAT + 1))
def test_a_stored_recording_replays_with_no_key_and_no_service(project, version):
    """It holds a stream, a binary reply, a write with a random field, and a prompt with the day and the folder."""
    [stored] = (SAMPLES / f"recording-{version}").iterdir()
    shutil.copytree(stored.parent, project.folder / "tripup-recordings")
    shutil.copy(SAMPLES / "agent.py", project.folder)
    project.env["SHOP_URL"] = "http://127.0.0.1:9"
    ran = project.run([sys.executable, "agent.py"], *EXPECTED, options=["--model", "replay"])
    assert ran.outcomes == list(EXPECTED.values()), ran.out
    assert ran.report["baseline"]["answer"] == "Refunded $149.99 for order A1001."
    assert [[effect["arguments"]["amount"] for effect in trial["effects"]] for trial in ran.trials] == [[149.99]] * 3
    assert (project.folder / "tripup-recordings" / stored.name).read_bytes() == stored.read_bytes()
