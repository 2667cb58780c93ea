"""Rewrites a recording in a fixed order, without what no trial can use any more."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from tripup.store.recording.file import ScenarioFacts
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.store import RecordedCall, Recording


class _Request(NamedTuple):
    """A masked model request, with the model's name set apart, since `--models` changes only that."""

    model: str
    lines: Lines

    @classmethod
    def of(cls, lines: Lines) -> Self:
        heading, _, settings = "".join(lines[:1]).partition(" [")
        dialect, _, model = heading.partition(" ")
        return cls(model, (f"{dialect} {settings}", *lines[1:]))

    @property
    def system_prompt(self) -> Lines:
        return tuple(line for line in self.lines if line.startswith("system: "))


def tidy(recording: Recording) -> None:
    """Tidies a recording's file, unless another run is using it. That run does so when it ends."""
    if not recording.writer.hold_alone():
        return
    whole = recording.reloaded()  # with what other runs have appended
    entries = _usable(whole)
    takes = {entry.stored.take for entry in entries}
    whole.facts.takes = {trial: take for trial, take in sorted(whole.facts.takes.items()) if take in takes}
    whole.rewrite(_in_fixed_order(whole, entries))


def _usable(recording: Recording) -> list[RecordedCall]:
    """Returns the entries less those of a take that no trial has, and those that go on from a retired call."""
    models = [entry for entry in recording.entries if entry.stored.scope == MODEL_SCOPE]
    masked = [recording.masked(entry) for entry in models]
    requests = {one.key: _Request.of(one.lines) for one in masked}
    outdated = _outdated(requests, recording.facts, recording.earlier_baseline_keys)
    takes = {"", *recording.facts.takes.values()}
    unusable = {
        id(entry)
        for entry, one in zip(models, masked, strict=True)
        if one.key in outdated or entry.stored.take not in takes
    }
    return [entry for entry in recording.entries if id(entry) not in unusable]


def _outdated(requests: dict[str, _Request], facts: ScenarioFacts, earlier_keys: Iterable[str]) -> set[str]:
    """Returns the keys of the requests that go on from a retired call, or have a system prompt that went with one.

    A call is retired if an earlier baseline made it and today's does not. Nothing else shows that a request is out of
    use, since any named fault, wording or model may need one that the last run did not.
    """
    current = [requests[key] for key in facts.order if key in requests]
    retired = [requests[key] for key in set(earlier_keys) - set(facts.order) if key in requests]
    still_made = {request.lines for request in current}
    replaced_models = {request.model for request in retired if request.lines in still_made}  # `--models` may name them
    retired = [request for request in retired if request.model not in replaced_models]

    starts = {request.lines for request in retired}
    lengths = {len(start) for start in starts}
    prompts = {request.system_prompt for request in retired} - {request.system_prompt for request in current} - {()}
    outdated = {
        key
        for key, request in requests.items()
        if request.system_prompt in prompts or any(request.lines[:length] in starts for length in lengths)
    }
    return outdated - set(facts.order)


def _in_fixed_order(recording: Recording, entries: list[RecordedCall]) -> list[RecordedCall]:
    """Returns the entries in an order that does not depend on which trial finished first.

    Only the baseline records writes, so the tool calls up to the last write keep the order in which they were made.
    So do the replies to one request, since the nth answers its nth repeat.
    """
    tools = [entry for entry in entries if entry.stored.scope != MODEL_SCOPE]
    models = [entry for entry in entries if entry.stored.scope == MODEL_SCOPE]
    last_write = max((place for place, entry in enumerate(tools, 1) if entry.stored.write), default=0)
    masker = recording.stored_masker()

    def position(entry: RecordedCall) -> tuple[str, Lines]:
        return entry.stored.take, masker.mask(entry.stored.scope, recording.lines(entry)).lines

    return [*tools[:last_write], *sorted(tools[last_write:], key=position), *sorted(models, key=position)]
