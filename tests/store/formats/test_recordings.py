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


def test_a_recording_with_secrets_that_its_release_did_not_hide_keeps_its_ids_and_replays(project):
    [stored] = (SAMPLES / "secrets").glob("*.jsonl")
    (project.folder / "tripup-recordings").mkdir()
    shutil.copy(stored, project.folder / "tripup-recordings")
    shutil.copy(SAMPLES / "secrets" / "agent.py", project.folder)
    project.env |= {"SHOP_URL": "http://127.0.0.1:9", "PGPASSWORD": "Qc3x9KpL2mN4vB8cR1tY6w"}
    command = [sys.executable, "agent.py", "--api-key", "Zb2x9KpL2mN4vB8cR1tY6wE3"]
    for model in ("scripted", "live", "replay"):  # nothing listens, so a call that did not match would fail
        ran = project.run(command, "server-error,on=http:POST /refunds", options=["--model", model, "--judge", "off"])
        assert [(trial["id"], trial["outcome"]) for trial in ran.trials] == [("740a46840df5", "crashed")], ran
        assert "x9KpL2mN4vB8cR1tY6w" not in f"{ran}"
    assert "x9KpL2mN4vB8cR1tY6w" not in (project.folder / "tripup-recordings" / stored.name).read_text()
