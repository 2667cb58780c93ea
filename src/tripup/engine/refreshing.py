"""Settles what `--refresh-model` replaces: every reply of the model, or only those of the trials that are named.

Trials share replies, so those of one cannot be replaced in place. Named trials get a *take* instead: a set of new
replies, from the first call on, that only they replay. The baseline and every other trial keep theirs.
"""

import time

from tripup.config.load import cases_of
from tripup.core.calls import History
from tripup.engine.settings import Settings
from tripup.store.recording.store import Recording, write_line

NOT_KEPT = (
    "Asked afresh, the model makes other writes than in the recorded baseline, so its new replies were not kept. "
    "Run --refresh-model with no --fault to replace them all."
)


def refreshes_some_trials(settings: Settings) -> bool:
    """Returns whether the run refreshes named faults. Those in tripup.toml are the project's whole sweep."""
    if not (settings.refresh_model and settings.cases and settings.command == "run"):
        return False
    return settings.cases != cases_of(settings.config)


def refreshes_everything(settings: Settings) -> bool:
    """Returns whether the run replaces every recorded reply of the model."""
    return settings.refresh_model and not refreshes_some_trials(settings)


def new_take() -> str:
    """Returns the name of a new take, which sorts after those of all earlier ones."""
    return f"{time.time_ns():016x}"


def have_same_writes(recording: Recording, recorded: History, fresh: History) -> bool:
    """Returns whether two baselines did the same job, so that a trial of one can be held against the other."""

    def job(history: History) -> tuple[list[str], set[tuple[str, str]]]:
        lines = tuple(write_line(effect.target, effect.arguments) for effect in history.standing_effects)
        changes = (change for change in history.changes or () if not change.aside)
        return recording.state(lines), {(change.name, change.action) for change in changes}

    return job(recorded) == job(fresh)
