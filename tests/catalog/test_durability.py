"""Real processes, filing through the real handlers, killed or starved as they write."""

import itertools
import multiprocessing
import os
import random
import resource
import signal
import time
from pathlib import Path

from msgspec.structs import replace
from support.filed import command, events, history, trial

from tripup.catalog.filing import Filing
from tripup.catalog.store import Catalog
from tripup.errors import TripupError
from tripup.history.events import TrialFinished

FORK = multiprocessing.get_context("fork")


def file_trials(run, filed, most=None):
    with Catalog.open(Path()) as catalog:
        filing = Filing(catalog, Path(), "build")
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
    filing = Filing(Catalog.open(Path()), Path(), "build")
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
