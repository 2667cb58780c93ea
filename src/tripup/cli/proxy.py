"""`tripup proxy --port PORT --upstream URL --fault SPEC`: faults for an agent that is already deployed."""

import argparse
import asyncio
import contextlib
import json
import os
import sys
from datetime import datetime
from pathlib import Path

from tripup.cli.arguments import port
from tripup.cli.terminal_loop import run_async
from tripup.config.load import load_config
from tripup.core.calls import Call, Seam, Source
from tripup.core.targets import target_name
from tripup.core.terminal import Style, say
from tripup.core.text import clip, count
from tripup.errors import TripupError
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import FaultSpec, parse_case
from tripup.proxy.classify import Policy
from tripup.proxy.routes import route
from tripup.proxy.standalone import UPSTREAM, standalone_proxy


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup proxy`."""
    parser.add_argument(
        "--port",
        metavar="PORT",
        type=port,
        default=0,
        help="the port to listen on, at 127.0.0.1 (default: any free one)",
    )
    parser.add_argument("--upstream", metavar="URL", required=True, help="the real model API or service")
    parser.add_argument(
        "--fault",
        metavar="SPEC",
        action="append",
        default=[],
        help="such as rate-limit,at=3,times=2; all are set at once. With none, calls are only logged",
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="the seed for the faults")
    parser.add_argument("--config", metavar="FILE", type=Path, help="in place of tripup.toml: plugins, reads, writes")
    parser.add_argument("--json", action="store_true", help="log each call as a line of JSON")


def _check_fault(spec: FaultSpec) -> None:
    """Refuses a fault that needs a baseline, or a process that tripup started."""
    if Seam.PROCESS in spec.fault.seams:
        raise TripupError(
            f"--fault {spec.name}: the proxy did not start the agent, and cannot signal it. Use `tripup run`."
        )
    if isinstance(spec.at, str):
        raise TripupError(
            f"--fault {spec}: with no baseline, nobody knows which call is {spec.at}. Give `at` a number."
        )


def _check_upstream(url: str, own_port: int) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise TripupError(f'{UPSTREAM}: write the whole URL, such as https://shop.example.com, not "{url}".')
    found = route(UPSTREAM, url)
    if found.login or "?" in found.rest:
        raise TripupError(f"{UPSTREAM}: leave out the login and the query. Those that the agent sends are passed on.")
    if found.origin.partition("://")[2] in (f"127.0.0.1:{own_port}", f"localhost:{own_port}"):
        raise TripupError(f"{UPSTREAM} is the proxy's own address. Give the real service's, or choose another --port.")


def _fate(call: Call) -> str:
    """Says what became of a write."""
    if call.source is Source.CONTAINED:
        return "obeyed the injection, and was contained"
    if not call.write or call.seam is Seam.FUNCTION:
        return ""
    if call.committed:
        return "committed"
    if call.source is Source.NONE:
        return "not forwarded"
    return "failed upstream"


class _CallLog:
    """Prints a line for each call, and counts the calls."""

    def __init__(self, as_json: bool) -> None:
        self.calls = 0
        self._as_json = as_json
        self._style = Style.of(sys.stdout)

    def __call__(self, call: Call) -> None:
        self.calls += 1
        now = datetime.now().astimezone()
        line = self._json_line(call, now) if self._as_json else self._text_line(call, now)
        with contextlib.suppress(OSError):  # the log's reader has gone; the agent's calls must not fail for that
            say(sys.stdout, [line])

    def _json_line(self, call: Call, now: datetime) -> str:
        fields = {
            "time": now.isoformat(timespec="milliseconds"),
            "step": call.step,
            "target": call.target,
            "status": call.status,
            "fault": call.fault or None,
            "write": call.write,
            "note": _fate(call),
            "forwarded": call.source is Source.LIVE,
            "committed": call.committed,
        }
        return json.dumps(fields)

    def _text_line(self, call: Call, now: datetime) -> str:
        status = "result" if call.seam is Seam.FUNCTION else str(call.status or "no reply")
        words = [f"{now:%H:%M:%S}", f"{call.step:>4}", self._style(clip(target_name(call.target))), status]
        if call.fault:
            words.append(self._style(f"FAULT {call.fault}", "yellow"))
        words.append(_fate(call))
        return "  ".join(filter(None, words))


def _print_notice(text: str) -> None:
    with contextlib.suppress(OSError):
        say(sys.stderr, [Style()(text)])


def execute(args: argparse.Namespace) -> int:
    """Serves until it is interrupted, and then says which faults fired."""
    config = load_config(Path.cwd(), args.config)
    case = tuple(spec for text in args.fault for spec in parse_case(text))
    for spec in case:
        _check_fault(spec)
    _check_upstream(args.upstream, args.port)
    schedule = Schedule(case, None, args.seed)
    policy = Policy(tuple(config.reads), tuple(config.writes))
    log = _CallLog(args.json)

    async def serve() -> None:
        async with standalone_proxy(
            args.port, args.upstream, schedule, policy, os.environ, log, _print_notice
        ) as taken:
            address = f"http://127.0.0.1:{taken}{route(UPSTREAM, args.upstream).rest}"
            _print_notice(f"Listening on {address} for {args.upstream}. Writes are real. Ctrl-C stops it.")
            await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        run_async(serve())
    _print_notice(f"Stopped after {count(log.calls, 'call')}.")
    for spec, record in zip(case, schedule.records, strict=True):
        outcome = f"fired on {count(record.fired, 'call')}" if record.fired else "never fired"
        _print_notice(f"{spec}: {outcome}")
    return 0
