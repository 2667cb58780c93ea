"""Real processes, filing through the real handlers, killed or starved as they write."""

import itertools
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.agents import FRAGILE
from support.filed import command, events, history, trial

from tripup.core.events import TrialFinished
from tripup.errors import TripupError
from tripup.store.catalog.event_writer import EventWriter
from tripup.store.catalog.store import Catalog

FORK = multiprocessing.get_context("fork")


def file_trials(run, filed, most=None):
    with Catalog.open(Path()) as catalog:
        filing = EventWriter(catalog, Path(), "build")
        *start, end = events([], run=run)
        for event in start:
            filing(event)
        for index in itertools.islice(itertools.count(), most):
            filing(TrialFinished(replace(trial("reset", at=index), index=index), history(order=f'"{index}"')))
            filed.value = index + 1
        filing(end)


def assert_holds(counts):
    with Catalog.open(Path()) as catalog:
        assert catalog.database.row("PRAGMA integrity_check") == ("ok",)
        for run, filed in counts.items():
            indexes = [one.index for one in catalog.trials(run)]
            assert indexes == list(range(len(indexes))) and len(indexes) >= filed
            for index in indexes[-2:]:
                assert catalog.history(run, index) == history(order=f'"{index}"')


def test_fifty_kills_corrupt_nothing_and_lose_no_finished_trial():
    chance, counts = random.Random(0), {}
    for number in range(50):
        filed = FORK.RawValue("i", 0)
        process = FORK.Process(target=file_trials, args=(f"run-{number}", filed))
        process.start()
        # The first ten die as the catalog is made and opened, and the rest among their trials.
        while number >= 10 and not filed.value and process.is_alive():
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.002 * min(number + 1, 12)))
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        counts[f"run-{number}"] = filed.value
    assert sum(counts.values()) >= 40
    assert_holds(counts)


@pytest.mark.skipif("TRIPUP_THOROUGH" not in os.environ, reason="takes minutes; set TRIPUP_THOROUGH=1")
@pytest.mark.timeout(3000)
def test_fifty_kills_of_real_runs(project, shop):
    """Each is killed at a random moment of its life, and the next resumes it, if it got as far as its baseline."""
    chance, sweep = random.Random(0), ["--fault", "reset", "--fault", "rate-limit", "--fault", "lost-reply"]

    def filed():
        with Catalog.open(project.folder) as catalog:
            assert catalog.database.row("PRAGMA integrity_check") == ("ok",)
            runs = catalog.runs()
            assert all(catalog.history(run.id, one.index) for run in runs[-2:] for one in catalog.trials(run.id))
            return {(run.id, one.id): one.digest for run in runs for one in catalog.trials(run.id)}

    def next_run():
        with Catalog.open(project.folder) as catalog:
            return ["--resume"] if catalog.unfinished_run() else [*sweep, "--", *FRAGILE]

    assert project.tripup("run", *next_run()).code == 1
    began, whole = time.monotonic(), {case: digest for (_, case), digest in filed().items()}
    assert project.tripup("run", *next_run()).code == 1
    life, before, kills, among_trials = time.monotonic() - began, filed(), 0, 0
    while kills < 50:
        seen = {}
        with project.start("run", *next_run(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while kills % 3 and process.poll() is None and len(seen := filed()) == len(before):
                time.sleep(0.02)  # most of a short run's life is its start, so two in three wait for a first trial
            time.sleep(chance.uniform(0, 0.2 if kills % 3 else life))
            process.kill()
        after = filed()
        assert (before | seen).items() <= after.items()
        kills += process.returncode == -signal.SIGKILL
        among_trials += process.returncode == -signal.SIGKILL and after != before
        before = after
    while (words := next_run()) == ["--resume"]:
        assert project.tripup("run", *words).code == 1
    after = filed()
    runs = {run for run, _ in after}
    assert after == {(run, case): digest for run in runs for case, digest in whole.items()}
    assert among_trials >= 25 and len(shop.service.refunds) == 1
    print(f"{kills} kills, {among_trials} among the trials; {len(runs)} whole runs of {len(whole)} trials")


def test_runs_that_start_together_in_a_new_folder_all_get_filed():
    runs = [f"run-{number}" for number in range(6)]
    processes = [FORK.Process(target=file_trials, args=(run, FORK.RawValue("i", 0), 60)) for run in runs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 6
    assert_holds(dict.fromkeys(runs, 60))


def test_a_run_under_way_is_neither_pruned_nor_resumed(capsys):
    filed = FORK.RawValue("i", 0)
    process = FORK.Process(target=file_trials_then_wait, args=(filed,))
    process.start()
    try:
        while not filed.value and process.is_alive():
            time.sleep(0.01)
        assert "removed 0 runs" in command(capsys, "prune", "--keep", "0")[1]
        with Catalog.open(Path()) as catalog:
            assert catalog.unfinished_run() is None
    finally:
        process.kill()
        process.join()
    with Catalog.open(Path()) as catalog:
        assert catalog.unfinished_run()[0] == "live"


def file_trials_then_wait(filed):
    filing = EventWriter(Catalog.open(Path()), Path(), "build")
    for event in events([trial("reset")], run="live")[:-1]:
        filing(event)
    filed.value = 1
    signal.pause()


def test_a_write_that_the_system_refuses_is_explained():
    def starved(filed):
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
        try:
            file_trials("run", filed, 100_000)
        except TripupError as error:
            Path("said").write_text(str(error))

    filed = FORK.RawValue("i", 0)
    process = FORK.Process(target=starved, args=(filed,))
    process.start()
    process.join()
    assert "the disk is full" in Path("said").read_text() and filed.value > 0
    assert_holds({"run": filed.value})
