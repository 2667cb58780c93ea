"""What a scenario's report must say about its own evidence: what was replayed, what was contained, and what was not."""

from collections.abc import Iterator

from tripup.core.calls import Connection, History, Seam, Source
from tripup.core.targets import target_name, without_ids
from tripup.engine.scenario import PreparedScenario
from tripup.proxy.provider_apis import looks_like_a_model

_SURE_WRITES = ("http:DELETE ", "http:PUT ", "http:PATCH ")
_MOST_UNSEEN = 10


def limits_of(prepared: PreparedScenario) -> list[str]:
    """Returns the sentences that a report prints under `limits`."""
    return [
        *_about_the_model(prepared),
        *about_unsupported_models(prepared.baseline),
        *_about_worlds(prepared),
        *_about_writes(prepared),
        *about_what_escaped(prepared, prepared.baseline, prepared.escapes),
        *about_the_sandbox(prepared),
        *_about_local_calls(prepared.baseline),
    ]


def _about_the_model(prepared: PreparedScenario) -> Iterator[str]:
    settings = prepared.context.settings
    if settings.model == "scripted":
        yield "a script stood in for the model: the verdicts are about the harness, not the model"
    else:
        yield "the model's replies were replayed wherever the request was the same"
    if prepared.traced:
        yield "a failure that the production trace never shows ending comes on every attempt"
        if prepared.containment.sees_everything:
            yield "the production incident was run with no real write"
        else:
            yield "with no full sandbox, a write outside the agent's folder or by another program may be real"
    elif settings.live_writes:
        yield "every trial's writes reached the real service"


def _about_local_calls(baseline: History) -> Iterator[str]:
    yield from dict.fromkeys(call.note for call in baseline.local if call.note)


def about_unsupported_models(baseline: History) -> Iterator[str]:
    """Yields a sentence for each API of the baseline that looks like a model, and has no dialect."""
    calls = {without_ids(call.target): call for call in baseline.calls if looks_like_a_model(call)}
    for target, call in calls.items():
        fate = "it is swept as an HTTP tool"
        if call.aside:
            fate = f'it is replayed, and the sweep leaves it out unless a fault has on="{target}"'
        yield f"{target_name(target)} looks like a model API that is unsupported, so it gets no model faults; {fate}"


def _about_worlds(prepared: PreparedScenario) -> Iterator[str]:
    is_used = any(call.source is Source.WORLD for call in prepared.baseline.calls)
    for name in prepared.runner.worlds.worlds:
        if is_used:
            yield f"the world {name} stood in for a real service; `tripup fidelity` shows how the two differ"
        else:
            yield f"the agent never called the world {name}; check the variable or the origin that it is given for"


def _about_writes(prepared: PreparedScenario) -> Iterator[str]:
    if prepared.context.settings.live_writes:
        return
    writes = [call for call in prepared.baseline.calls if call.write]
    contained = [call for call in writes if call.seam is not Seam.FUNCTION and call.source is not Source.WORLD]
    for target in dict.fromkeys(without_ids(call.target) for call in contained):
        if prepared.runner.policy.declares_write(target):
            continue
        if target.startswith(_SURE_WRITES):
            yield f"{target_name(target)} is a write, and contained"
        else:
            yield f'{target_name(target)} is taken for a write, and contained; if it only reads: reads = ["{target}"]'


def about_what_escaped(prepared: PreparedScenario, history: History, escapes: list[Connection]) -> Iterator[str]:
    """Yields a sentence for each tool, file and connection of this run that tripup could not contain."""
    opaque = [call for call in history.calls if call.opaque]
    why = "makes no call that tripup can intercept, so it cannot be contained"
    if prepared.containment.sees_everything and not escapes:
        opaque = [call for call in opaque if call.write]
        why = "changed nothing that tripup can see, and its name makes it a write"
    for target in dict.fromkeys(call.target for call in opaque):
        yield f'{target_name(target)} {why}; if it only reads: reads = ["{target}"]'
    for what in history.unseen[:_MOST_UNSEEN]:
        yield f"{what} was not intercepted, and could not be contained"
    for connection in escapes:
        yield f"each trial reached {connection} for real, and could not be contained"


def about_the_sandbox(prepared: PreparedScenario) -> Iterator[str]:
    """Yields a sentence for each part of the full sandbox that this run lacked."""
    mode = prepared.containment.mode
    if mode.files == "portable":
        yield "the portable mode ran: files were put back between trials, and their end state was not judged"
    if mode.network == "proxy-only":
        yield "only connections that went through the proxy were contained"
        yield "no fault could be aimed at commands, databases, the disk or direct mail: that needs the Linux sandbox"
    elif mode.files == "portable":
        yield "no fault was planned for the disk or for writes to SQLite: that needs the end state of files"
    yield from prepared.containment.portable.limits
