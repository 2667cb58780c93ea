"""Chooses which recording a scenario uses, and what answers for its model under `--model scripted`."""

from pathlib import Path

from tripup.config.scripted import ScriptedStep
from tripup.core.calls import History, Source
from tripup.core.targets import target_name
from tripup.engine.settings import Job, Settings
from tripup.errors import TripupError
from tripup.proxy.scripted.plans import Script, recorded_plans
from tripup.proxy.scripted.stand_in import StandIn
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.store import Recording


def script_of(job: Job, settings: Settings) -> list[ScriptedStep]:
    """Returns the task's script, or else the config's.

    An included task's is ignored: another team's suite may not choose what this agent's tools are called with.
    """
    if job.task.script and not job.task.included:
        return job.task.script
    return settings.config.scripted.script


def variant(path: Path, kind: str) -> Path:
    """Returns the path of a recording of this kind, beside the one at `path`."""
    return path.with_suffix(f".{kind}{path.suffix}")


def recording_path(real: Path, job: Job, settings: Settings) -> Path:
    """Returns the recording to use. What a world or a script led to is kept apart from the `real` one."""
    own = variant(real, "world") if settings.config.worlds else real
    if settings.model != "scripted":
        return own
    scripted = variant(own, "scripted")
    if settings.record:
        return scripted
    choices = [scripted, own, real] if script_of(job, settings) else [own, real]
    return next(filter(Path.exists, choices), own)


def stand_in_for(job: Job, settings: Settings, recording: Recording) -> StandIn:
    """Returns the stand-in for the model, and drops the recorded model replies that it takes over from.

    Only the baseline's replies are still replayed, and none under a script.
    """
    steps = script_of(job, settings)
    baseline_keys = set(recording.facts.order)
    if not steps and (settings.record or not recording.path.exists()):
        why = "--record under it needs a script" if settings.record else f"there is no recording at {recording.path}"
        raise TripupError(
            f"--model scripted follows a script or a recording, and {why}. "
            "Add `script` under [scripted] or [[task]] in tripup.toml, or run once with --model live."
        )
    recording.entries = [entry for entry in recording.entries if not entry.stored.take]
    plans = [] if steps else recorded_plans(recording)
    recording.entries = [
        entry
        for entry in recording.entries
        if entry.stored.scope != MODEL_SCOPE or (not steps and recording.masked(entry).key in baseline_keys)
    ]
    recording.remask()
    if not plans:
        plans = [Script.of(steps or [ScriptedStep(say="Done.")])]
    return StandIn(plans, settings.config.scripted)


def check_scripted_baseline(stand_in: StandIn | None, history: History, has_recording: bool) -> None:
    """Tells the stand-in, if any, that the baseline is over. Raises TripupError if a tool had nothing to answer it."""
    if stand_in is None:
        return
    stand_in.end_baseline()
    unanswered = next((call for call in history.calls if call.source in (Source.MISS, Source.GUESS)), None)
    if unanswered and not has_recording:
        raise TripupError(
            f"the script stands in for the model alone, and nothing can answer {target_name(unanswered.target)}.\n"
            "  a fake service   pass --world VAR=shop, or name a world of your own\n"
            "  the real one     pass --record once; that run's writes are real"
        )
