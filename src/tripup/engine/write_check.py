"""Holds a baseline's writes against the approved ones.

Trials are compared with the baseline, so without this a wrong amount that the baseline has too would pass.
"""

import os
import re
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

from msgspec import structs

from tripup.core import words
from tripup.core.calls import Effect, Seam, Source
from tripup.core.targets import fits_any
from tripup.core.values import leaves
from tripup.core.writes import VARIES, BaselineWrites, SnapshotWrite, WriteSnapshot
from tripup.engine.recording_choice import script_of, variant
from tripup.engine.scenario import PreparedScenario, ScenarioSetup
from tripup.errors import TripupError
from tripup.grading.snapshots.comparison import compare_snapshots
from tripup.grading.snapshots.snapshot import AnsweredWrite, SnapshotRules, answered_writes, writes_of
from tripup.proxy.provider_apis import only_serves_a_model
from tripup.sandbox.contents import digest_of
from tripup.store import approved_writes
from tripup.store.recording.learning import clock_rules
from tripup.store.recording.masks import MARK, Masker
from tripup.store.recording.store import Recording, write_line

_MAY_READ_THE_CLOCK = re.compile(r"\d:\d\d|day\b|[a-z] \d{4}\b|\d ?(ms|s|secs?|seconds)\b")  # a quick look first


class WriteCheck:
    """Checks the baselines of one scenario. Make it before the baseline runs, since `--record` replaces the recording.

    Until a person approves others, the approved writes are those of the scenario's first real baseline.
    """

    def __init__(self, setup: ScenarioSetup) -> None:
        own = _own_recording(setup)
        self._path = own.with_suffix(approved_writes.SUFFIX)
        self._approved = approved_writes.load(self._path)
        self._has_own_recording = own == setup.recording.path
        self._checked: list[BaselineWrites] = []  # one for each model
        self._earlier: Recording | None = None
        if self._approved.baseline is None and self._has_own_recording and own.exists():
            self._earlier = _loaded(own, setup)

    def approve_first(self, prepared: PreparedScenario, store: bool = True) -> None:
        """Takes the real baseline's writes as approved, if none are yet. Only a run that may record stores them."""
        if self._approved.baseline is not None or not (self._has_own_recording and prepared.recording.path.exists()):
            return
        self._approved.baseline = _snapshot(prepared, self._earlier)
        if store and prepared.context.settings.model != "replay" and not prepared.recording.writer.is_frozen:
            approved_writes.save(self._path, self._approved)

    def checked(self, prepared: PreparedScenario) -> PreparedScenario:
        """Returns the scenario with its baseline's writes, and how they differ from the approved ones."""
        model = prepared.runner.policy.model
        now = _snapshot(prepared)
        file = os.path.relpath(self._path, prepared.context.root)
        approved = self._approved.for_model(model)
        if approved is None:
            self._checked.append(BaselineWrites(file=file, model=model, needs_approval=True, snapshot=now))
            return replace(prepared, writes=tuple(self._checked))

        may_hold = _Start(prepared, approved, now).may_hold
        comparison = compare_snapshots(*_classified_alike(prepared, approved, now), may_hold)
        snapshot = structs.replace(now, writes=comparison.merged)
        if approved.sees_files and not now.sees_files:  # approving in the portable mode must not drop them
            unseen = [write for write in approved.writes if write.kind not in ("call", "database")]
            snapshot = structs.replace(approved, reason="", writes=[*comparison.merged, *unseen])
        found = BaselineWrites(file=file, model=model, changes=comparison.changes, snapshot=snapshot)
        notices = prepared.notices
        if comparison.not_compared:
            notices += (_not_compared(comparison.not_compared, approved, now),)
        can_be_compared_anew = now.sees_files and prepared.containment.knows_the_start
        found.needs_approval = bool(comparison.changes or (comparison.not_compared and can_be_compared_anew))
        self._checked.append(found)
        return replace(prepared, writes=tuple(self._checked), notices=notices)


def _classified_alike(
    prepared: PreparedScenario, approved: WriteSnapshot, now: WriteSnapshot
) -> tuple[WriteSnapshot, WriteSnapshot]:
    """Returns two snapshots without the calls that only one of their runs took for writes.

    `reads` may have named one since, and an older release took a provider's housekeeping for writes. A function tool
    is a write by its name only where files are not seen.
    """
    config = prepared.context.settings.config
    calls = [call for call in prepared.baseline.calls if call.is_tool]
    names = {call.target: (call.target, f"tool:{call.tool}", *call.aliases) for call in calls}
    ignored = {target for target in names if fits_any(config.reads, *names[target])}
    ignored |= {call.target for call in calls if only_serves_a_model(call)}
    ignored -= {call.target for call in calls if call.write}
    if approved.sees_files != now.sees_files:
        ignored |= {call.target for call in calls if call.seam is Seam.FUNCTION}

    def without_ignored(snapshot: WriteSnapshot) -> WriteSnapshot:
        return structs.replace(snapshot, writes=[write for write in snapshot.writes if write.target not in ignored])

    return without_ignored(approved), without_ignored(now)


def _not_compared(names: list[str], approved: WriteSnapshot, now: WriteSnapshot) -> str:
    if not now.sees_files and approved.sees_files:
        why = "the portable mode does not see changes to files"
    elif not approved.sees_files and now.sees_files:
        why = "they were approved in the portable mode. `tripup accept --baseline` approves today's"
    else:
        why = "this baseline started from other files or rows, which may have held them already"
    return f"The changes to {words.listed(names, 5)} were not held against the approved writes, since {why}."


def _own_recording(setup: ScenarioSetup) -> Path:
    """Returns the path that a recording of just this kind of run has. A scripted run may borrow another."""
    settings = setup.context.settings
    used = setup.recording.path
    path = used.with_name(used.name.partition(".")[0] + used.suffix)
    if settings.config.worlds:
        path = variant(path, "world")
    if settings.model == "scripted" and script_of(setup.job, settings):
        path = variant(path, "scripted")
    return path


def _loaded(path: Path, setup: ScenarioSetup) -> Recording | None:
    """Returns a copy of the recording, or None if it is damaged. A run that needs it says so itself."""
    with suppress(TripupError), closing(Recording(path, setup.id, setup.runner.cwd)) as recording:
        recording.writer.is_frozen = True
        recording.load()
        return recording
    return None


def _snapshot(prepared: PreparedScenario, earlier: Recording | None = None) -> WriteSnapshot:
    """Returns the baseline's writes. With an `earlier` recording, its real writes take the place of their kind."""
    today = date.today().isoformat()
    baseline = prepared.baseline
    facts = (earlier or prepared.recording).facts
    masker = Masker([*facts.days, today], {*facts.folders, str(prepared.runner.cwd)})

    def mask(text: str) -> str:
        [line] = masker.mask("", (prepared.context.secrets.hide(text),)).lines
        return _without_clock_readings(line).replace(MARK, VARIES)

    made = answered_writes(baseline, today)
    if earlier:
        unrecorded = [write for write in made if baseline.calls[write.effect.step - 1].source is not Source.CONTAINED]
        made = [*_real_writes(earlier, prepared, min(facts.days, default=today)), *unrecorded]
    rules = SnapshotRules(mask, facts.volatile_fields, prepared.context.settings.config.databases, today)
    start = prepared.recording.facts
    return WriteSnapshot(
        sees_files=prepared.containment.overlay is not None,
        start=" ".join(filter(None, [start.start, *start.databases.values()])),
        writes=writes_of(made, baseline, rules),
    )


def _without_clock_readings(text: str) -> str:
    """Masks the present time of day, weekday and month, which two runs that are seconds apart would share."""
    if not _MAY_READ_THE_CLOCK.search(text):
        return text
    masker = Masker([], [])
    clock_rules(masker, "", (text,), datetime.now(UTC))
    return masker.mask("", (text,)).lines[0]


def _real_writes(recording: Recording, prepared: PreparedScenario, day: str) -> list[AnsweredWrite]:
    """Returns a recording's real writes, less the repeats and undone ones that today's ledger leaves out too."""
    baseline = prepared.baseline
    secrets = prepared.context.secrets
    steps = {write.effect.step for write in answered_writes(baseline, day)}
    calls = [call for call in baseline.calls if call.committed and call.source is Source.CONTAINED]
    signatures = {call.step: recording.signature(write_line(call.target, call.arguments)) for call in calls}
    committed = Counter(signatures.values())
    standing = Counter(signature for step, signature in signatures.items() if step in steps)
    first_steps = {signature: step for step, signature in reversed(signatures.items())}
    seen: Counter[str] = Counter()
    writes = []
    for entry in recording.real_writes():
        stored = entry.stored
        arguments = secrets.hide_arguments(stored.arguments)  # an older release recognised fewer secrets
        signature = recording.signature(write_line(secrets.hide(stored.target), arguments))
        seen[signature] += 1
        if not standing[signature] < seen[signature] <= committed[signature]:
            effect = Effect(stored.target, arguments, first_steps.get(signature, 0))
            writes.append(AnsweredWrite(effect, entry.wire.body.decode(errors="replace"), day))
    return writes


class _Start:
    """Tells which approved changes a baseline may have found already made.

    That can be so after `--record`, which starts from what the last recording left, and in a fresh clone.
    """

    def __init__(self, prepared: PreparedScenario, approved: WriteSnapshot, now: WriteSnapshot) -> None:
        self._prepared = prepared
        self._approved = approved
        self._was_recorded_anew = approved.start != now.start
        self._files_changed = {write.target for write in now.writes if write.kind == "file"}

    def may_hold(self, write: SnapshotWrite) -> bool:
        """Returns whether the state that the baseline started from may have held this write."""
        if write.kind == "call":
            return False
        is_unknown = self._is_unknown(write)
        if not (is_unknown or self._was_recorded_anew):
            return False
        if write.kind == "commit":  # only if there was nothing to commit
            files = [other for other in self._approved.writes if other.kind == "file"]
            return bool(files) and all(one.target not in self._files_changed and self.may_hold(one) for one in files)
        if write.kind != "file":
            return is_unknown or not _adds_each_time(write)
        path = self._prepared.containment.places.path(write.target)
        if write.values == {"deleted": True}:
            return not os.path.lexists(path)
        was_written = write.target in self._files_changed or path in self._prepared.files_used.written
        return was_written or (is_unknown and os.path.lexists(path))

    def _is_unknown(self, write: SnapshotWrite) -> bool:
        """Returns whether the baseline could not be given the file or the rows that the recorded one started from."""
        containment = self._prepared.containment
        facts = self._prepared.recording.facts
        name = write.target.partition(": ")[0]
        if containment.knows_the_start:
            return False
        if name not in facts.files:
            return True
        before, _ = facts.files[name]
        return not (before is None or before in facts.contents or before == digest_of(containment.places.path(name)))


def _adds_each_time(write: SnapshotWrite) -> bool:
    """Returns whether a change to a table shows whatever the table held: an insert, or a number that moves."""
    return any(path.startswith("insert.") or path.endswith(".by") for path, _ in leaves(write.values))
