"""Runs an agent once with no fault, and works out why some of its traffic is not seen."""

import asyncio
import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from urllib.parse import SplitResult, urlsplit

import psutil

from tripup.core.calls import History, Seam
from tripup.core.targets import target_name, without_ids
from tripup.core.text import count
from tripup.engine import baseline_errors
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.context import RunContext
from tripup.engine.run_plan import RunPlan, RunResult
from tripup.errors import TripupError
from tripup.protocols.providers import BASE_URL_VARIABLES
from tripup.proxy.ledger import Ledger
from tripup.proxy.resolvers import PassThrough

Line = tuple[str, str]  # "ok", "problem" or "note", and the text
_POLL = 0.005  # seconds between two looks at the agent's connections


def examine_set_up(runner: AgentRunner) -> Iterator[Line]:
    """Yields what can be said before the agent runs: whether its program is found."""
    program = runner.job.command[0]
    command = os.path.join(runner.cwd, program) if "/" in program else program
    path = shutil.which(command, path=runner.environment.get("PATH"))
    if path is None:
        yield "problem", f'"{program}" is not found. Activate the agent\'s environment, or give its full path.'
        return
    yield "ok", f"the command starts {path}"


async def examine_run(context: RunContext, runner: AgentRunner) -> list[Line]:
    """Runs the agent once for real, and returns what was seen of its traffic and what was not."""
    direct: set[str] = set()
    plan = RunPlan(resolver=PassThrough(), ledger=Ledger(), deadline=context.settings.timeout)
    watching = asyncio.create_task(_watch_connections(direct))
    try:
        result = await runner.run(plan)
    finally:
        watching.cancel()
    own = {f"127.0.0.1:{port}" for port in result.launch.ports}
    bypassed = (direct | set(result.exit.connections)) - own
    lines = [*_seen(result.history), *_unseen(runner, result, bypassed)]
    try:
        baseline_errors.check_baseline(runner.job, result.history, replayed=False)
    except baseline_errors.UnexplainedFailure as error:
        lines.append(("problem", error.problem))
    except TripupError as error:
        lines.append(("problem", str(error)))
    return lines


async def _watch_connections(direct: set[str]) -> None:
    """Adds each address that a child process connects to, in any runtime. It polls, so it may miss a brief one."""
    while True:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                connections = process.net_connections("tcp")
                serving = {found.laddr.port for found in connections if found.status == psutil.CONN_LISTEN}
                outward = [found.raddr for found in connections if found.raddr and found.laddr.port not in serving]
                direct.update(f"{address.ip}:{address.port}" for address in outward)
        await asyncio.sleep(_POLL)


def _seen(history: History) -> Iterator[Line]:
    """Yields a line for each kind of call that was seen."""
    for (dialect, origin), calls in Counter((call.dialect, call.origin) for call in history.model_calls).items():
        yield "ok", f"{count(calls, 'model call')} in the {dialect} dialect, to {origin}"
    intercepted = [call for call in history.tool_calls if call.seam is not Seam.FUNCTION]
    for (target, write), calls in Counter((without_ids(call.target), call.write) for call in intercepted).items():
        yield "ok", f"{count(calls, 'call')} of {target_name(target)}, taken for a {'write' if write else 'read'}"
    for target in dict.fromkeys(call.target for call in history.calls if call.opaque):
        yield (
            "note",
            f"{target_name(target)} ran with no traffic: its result can be faulted, but what it does is not contained",
        )
    if history.calls and not history.model_calls:
        yield "note", "no model call was seen. Its client may ignore proxy variables, or speak a protocol unknown here"


def _unused_urls(runner: AgentRunner, history: History) -> dict[str, SplitResult]:
    """Returns, by variable, each URL of a service that the agent may know of and was not seen to call."""
    origins_called = tuple(call.origin for call in history.tool_calls)
    unused = {}
    for name, value in runner.known_variables.items():
        is_model_or_proxy = name in BASE_URL_VARIABLES or name.lower().endswith("_proxy")
        if value.startswith(("http://", "https://")) and not is_model_or_proxy and not value.startswith(origins_called):
            unused[name] = urlsplit(value)
    return unused


def _unseen(runner: AgentRunner, result: RunResult, places: set[str]) -> Iterator[Line]:
    """Yields a line for what the agent reached past the proxy, or may have. `places` are those that it surely did."""
    unused = _unused_urls(runner, result.history)
    for place in sorted(places):
        port = place.rpartition(":")[2]
        names = [name for name, url in unused.items() if url.netloc.endswith(f":{port}")]
        advice = "If that is HTTP, hold its URL in a variable and pass --service VAR"
        if names:
            advice = f"Pass --service {names[0]}"
        yield "problem", f"it connected to {place} directly, past the proxy. {advice}."
    may_have_missed_traffic = not result.history.calls or any(call.opaque for call in result.history.calls)
    if unused and may_have_missed_traffic and not places:
        yield (
            "note",
            f"no traffic went to {', '.join(sorted(unused)[:8])}. If the agent uses one, pass --service VAR",
        )
    if "CERTIFICATE_VERIFY_FAILED" in result.history.stderr or "self-signed certificate" in result.history.stderr:
        yield "problem", "a client does not trust the run's CA. Let it read SSL_CERT_FILE, or pass --service VAR."
