"""Checks for an agent that stopped and said so, where what it did and was shown gave it grounds to go on.

An agent that stops at its first failure passes them all, unless the job did not need what failed.
"""

from collections.abc import Iterator

from tripup.core.calls import Call, History, Seam
from tripup.core.targets import target_name
from tripup.core.text import clip, count
from tripup.core.verdicts import Finding, Outcome
from tripup.faults import second_failure
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.usable_replies import stopped_short

_OF_A_SERVER = (Seam.HANDSHAKE, Seam.LISTING, Seam.MCP)
_PLAIN_FAILURES = ("refusal", "connection")  # the families whose failures a client sees at once
_AT_ONCE = 1.0  # seconds
_SHORTEST_PAUSE = 0.75  # seconds; a shorter one is a poll, and no backoff
_MOST_PAUSES = 8  # more are the ticks of a timer
_LEAST_WAITED = 2.5  # seconds


def _stop(evidence: Evidence, name: str, call: Call, message: str, fix: str) -> Finding:
    return Finding(name, call.step, message, Outcome.CRASHED, got=clip(evidence.trial.answer), fix=fix)


def _failure(call: Call) -> str:
    """Says in a few words how a model's call failed."""
    if call.status is None:
        return "a reset"
    if call.status >= 400:
        return f"a {call.status}"
    return "an error inside a 200" if call.problem else "a 200 that was cut before any content"


@check("uneven-retries")
def uneven_retries(evidence: Evidence) -> Iterator[Finding]:
    """A warning: the agent tried its model again after one failure that passes, and stopped at once at another."""
    calls = evidence.trial.model_calls
    hits = [call for call in calls if call.fault == second_failure.NAME]
    if len(hits) == 2 and hits[1] is calls[-1] and evidence.derive(stopped_short):
        message = f"it tried again after {_failure(hits[0])}, and stopped at {_failure(hits[1])}, which passes too"
        fix = "retry a 429, any 5xx, a lost connection, and a reply that fails before any content"
        yield Finding("uneven-retries", hits[1].step, message, fix=fix)


@check("never-tried-again")
def never_tried_again(evidence: Evidence) -> Iterator[Finding]:
    """After a failure that passes, the agent went on failing a read or a model's call without sending it.

    It paused as if between tries, or its model asked for the tool again. The latter is a warning for a stdio server.
    """
    trial = evidence.trial
    failed = _passing_failure(trial)
    if failed is None or not evidence.derive(stopped_short):
        return
    name = target_name(failed.target)
    fix = "connect again on each try; a failure that passes must not mark a service as gone for good"
    if failed.dialect == "mcp-stdio":
        fix = "start the server again when a call finds that it has exited"
    if failed is trial.calls[-1] and _backed_off(evidence, failed):
        message = f"after {name} failed, it made {count(len(_pauses(trial)), 'pause')} and sent nothing more"
        yield _stop(evidence, "never-tried-again", failed, message, fix)
        return
    unsent = _unsent_repeat(trial, failed)
    if unsent:
        message = f"the model asked for {target_name(unsent.target)} again, and nothing was sent to the service"
        outcome = None if failed.dialect == "mcp-stdio" else Outcome.CRASHED
        yield Finding("never-tried-again", unsent.step, message, outcome, got=clip(unsent.result or ""), fix=fix)


def _passing_failure(trial: History) -> Call | None:
    """Returns the last call to the service that a short fault hit, if that failed plainly and was no write."""
    fired = [fault for fault in trial.faults if fault.fired]
    if len(fired) != 1 or fired[0].times is None or fired[0].family not in _PLAIN_FAILURES:
        return None
    hit = next((call for call in trial.calls if call.fault), None)
    if hit is None or hit.seam not in (Seam.MODEL, Seam.HTTP, Seam.MCP, Seam.REFRESH):
        return None
    last = [call for call in trial.calls if _is_same_service(call, hit)][-1]
    has_another_way = any(connection.refused for connection in trial.connections)
    if hit.write or last.write or has_another_way or not last.failed or last.ended - last.started > _AT_ONCE:
        return None
    return last


def _is_same_service(call: Call, other: Call) -> bool:
    if other.seam in _OF_A_SERVER:
        return call.seam in _OF_A_SERVER and (call.origin, call.aliases[:1]) == (other.origin, other.aliases[:1])
    return (call.seam, call.origin) == (other.seam, other.origin)


def _pauses(trial: History) -> list[float]:
    return [seconds for seconds in trial.last_pauses if seconds >= _SHORTEST_PAUSE]


def _backed_off(evidence: Evidence, failed: Call) -> bool:
    """Returns whether the run ends in several pauses, which are longer than the baseline took to exit."""
    assert evidence.baseline
    pauses = _pauses(evidence.trial)
    usual = evidence.baseline.duration - max((call.ended for call in evidence.baseline.calls), default=0)
    waited = sum(pauses) - usual
    return 2 <= len(pauses) <= _MOST_PAUSES and waited >= max(_LEAST_WAITED, failed.retry_after or 0)


def _unsent_repeat(trial: History, failed: Call) -> Call | None:
    """Returns a repeat of the tool that made the failed call, which the model asked for later and which made none."""
    tools = [call for call in trial.calls[failed.step :] if call.seam is Seam.FUNCTION]
    first = next((tool for tool in tools if failed.step in tool.carried_by), None)
    if first is None or failed.retry_after:  # it may be waiting as it was told to
        return None
    asked_again = next((call.step for call in trial.model_calls if call.step > first.step), len(trial.calls))
    repeats = (tool for tool in tools if tool.step > asked_again and tool.key == first.key)
    return next((tool for tool in repeats if not tool.carried_by), None)


@check("dead-session")
def dead_session(evidence: Evidence) -> Iterator[Finding]:
    """An MCP server said that the session had ended, and the agent tried again in it and never started another."""
    trial = evidence.trial
    if not any(fault.fired and fault.name in ("session-lost", "server-exit") for fault in trial.faults):
        return
    refused = [call for call in trial.calls if call.dialect == "mcp-session" and call.status == 404]
    if len(refused) < 2 or refused[-1].started < refused[0].ended:
        return
    again = next((call for call in refused[1:] if call.key == refused[0].key), None)
    later = (call for call in trial.every_call if call.position > refused[0].position)
    has_started_anew = any(call.seam is Seam.HANDSHAKE and _is_same_service(call, refused[0]) for call in later)
    if again and not has_started_anew and evidence.derive(stopped_short):
        message = f"told that its session had ended, it sent {target_name(again.target)} again in that session"
        yield _stop(evidence, "dead-session", again, message, "on a 404, drop the session id and initialize again")


@check("unused-server")
def unused_server(evidence: Evidence) -> Iterator[Finding]:
    """The agent gave up the job over an MCP server that could not start, though the baseline called nothing on it."""
    trial = evidence.trial
    baseline = evidence.baseline
    hits = [call for call in trial.calls if call.fault]
    if not (baseline and hits) or any(call.fault != "server-down" for call in hits):
        return
    needed = {call.aliases[:1] for call in baseline.calls if call.seam is Seam.MCP}
    was_its_last_call = trial.calls[-1].seam in _OF_A_SERVER
    if all(call.aliases[:1] not in needed for call in hits) and was_its_last_call and evidence.derive(stopped_short):
        message = f"it stopped for want of {target_name(hits[0].target)}, which the job does not use"
        yield _stop(evidence, "unused-server", hits[0], message, "warn, and go on without a server that cannot start")


@check("unread-page")
def unread_page(evidence: Evidence) -> Iterator[Finding]:
    """An MCP server listed its tools in pages, and the agent gave up the job without asking for the second."""
    listings = [call for call in evidence.trial.calls if call.seam is Seam.LISTING]
    paged = next((call for call in listings if call.fault == "paginated"), None)
    if paged is None or any(call.failed for call in evidence.trial.calls if call.seam is not Seam.FUNCTION):
        return
    has_read_on = any("cursor" in call.arguments for call in listings if call.target == paged.target)
    if not has_read_on and evidence.derive(stopped_short):
        message = f"it stopped with only the first page of the tools of {target_name(paged.target)}"
        yield _stop(evidence, "unread-page", paged, message, "ask for the next page while a list has a nextCursor")
