"""Catalogs that cannot be written, and catalogs that hold an infinite time."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.filed import command, file_run, history, trial

from tripup.core.verdicts import Cost
from tripup.errors import TripupError
from tripup.store.catalog.store import Catalog

# Root may write to anything but a read-only mount.
READ_ONLY = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro .tripup .tripup && exec "$@"', "sh"]


def on_a_read_only_mount(*words):
    if not shutil.which("unshare") or subprocess.run([*READ_ONLY, "true"]).returncode:
        pytest.skip("needs user namespaces")
    return subprocess.run([*READ_ONLY, sys.executable, "-m", "tripup", *words], capture_output=True, text=True)


def test_a_read_only_catalog_can_be_read():
    failed = trial("reset", "crashed")
    file_run([failed])
    Path(".tripup/.gitignore").unlink()
    shown = on_a_read_only_mount("show", failed.id)
    assert shown.returncode == 0 and "CRASHED" in shown.stdout.upper(), shown.stderr
    assert on_a_read_only_mount("export", "runs.db").returncode == 0


def test_a_read_only_catalog_shows_what_is_still_in_its_log():
    failed = trial("reset", "crashed")
    with Catalog.open(Path()):  # as another user's run would, which keeps the log from being folded in
        file_run([failed])
        assert Path(".tripup/catalog.db-wal").stat().st_size
        shown = on_a_read_only_mount("show", failed.id)
    assert shown.returncode == 0, shown.stderr


@pytest.mark.parametrize("name", ["run", "rescue"])
def test_no_agent_is_started_with_a_read_only_catalog(name):
    file_run([trial("reset")])
    refused = on_a_read_only_mount(name, "--", "touch", "started")
    assert refused.returncode == 2 and "is read-only. Make it" in refused.stderr
    assert not Path("started").exists()


def test_a_catalog_that_holds_an_infinite_time_opens(capsys):
    hung = trial("timeout", "hung", cost=Cost(duration=math.inf, detected_after=math.inf))
    endless = replace(history(), duration=math.inf)
    endless.calls[-1].ended = math.inf
    endless.calls[1].arguments = {"duration": None}
    file_run([trial("reset")])
    with Catalog.open(Path()) as catalog:
        run = catalog.last_run().id
        catalog.put_trial(run, replace(hung, index=1), endless)
        assert [one.cost.duration for one in catalog.trials(run)] == [0, 0]
        read = catalog.history(run, 1)
    assert read.duration == read.calls[-1].ended == endless.calls[-1].started
    assert read.calls[:-1] == endless.calls[:-1]
    assert "HUNG" in str(command(capsys, "show", hung.id)).upper()


def test_other_damage_is_still_reported():
    file_run([trial("reset")])
    with Catalog.open(Path()) as catalog:
        catalog.database.row("UPDATE trials SET record = ?", b'{"id": null, "cost": {"duration": null}}')
        with pytest.raises(TripupError, match="is damaged"):
            list(catalog.trials(catalog.last_run().id))
