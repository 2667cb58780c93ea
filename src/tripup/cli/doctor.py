"""`tripup doctor -- COMMAND` finds out why tripup sees none of an agent's traffic."""

import argparse
import os
import platform
import sys
from collections.abc import Iterable
from pathlib import Path

from tripup.cli.scenario_options import add_agent_options, agent_settings
from tripup.cli.terminal_loop import run_async
from tripup.config.load import config_file, load_config
from tripup.core.terminal import Style, say
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.context import dotenv, open_context
from tripup.engine.doctor import Line, examine_run, examine_set_up
from tripup.engine.settings import Settings
from tripup.protocols.providers import BASE_URL_VARIABLES, KEY_VARIABLES
from tripup.sandbox.support import detect, remedy


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup doctor`."""
    parser.usage = "tripup doctor [options] -- COMMAND..."
    parser.epilog = "It runs the agent once, as you would by hand: its writes are real."
    add_agent_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Describes the machine, and examines the agent if there is one. Returns 1 if a problem is found."""
    root = Path.cwd()
    has_agent = args.command or load_config(root, args.config).agent
    _print(_environment_lines(root, args.config))
    if not has_agent:
        _print([("note", "to see what an agent sends, run it once: tripup doctor -- COMMAND")])
        return 0
    return run_async(_examine(root, agent_settings(args, root)))


def _print(lines: Iterable[Line]) -> None:
    style = Style.of(sys.stdout)
    say(sys.stdout, [style.field(kind, text, indent=0, longest=4000) for kind, text in lines])


def _environment_lines(root: Path, config: Path | None) -> list[Line]:
    """Describes the machine: its Python, the config file, the providers' variables, any proxy, and the sandbox."""
    variables = {**dotenv(root), **os.environ}
    file = config or config_file(root)
    config_name = file.name if file else "none"
    lines = [("ok", f"Python {platform.python_version()} on {platform.system()}; config: {config_name}")]
    for kind, names in (("base URLs", BASE_URL_VARIABLES), ("keys", KEY_VARIABLES)):
        found = ", ".join(name for name in names if variables.get(name))
        if found:
            lines.append(("ok", f"{kind} set: {found}"))
        else:
            lines.append(("note", f"no {kind} are set"))
    proxies = [name for name in ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy") if variables.get(name)]
    if proxies:
        lines.append(("ok", f"traffic will be forwarded through the proxy in {proxies[0]}"))
    return [*lines, *_sandbox_lines()]


def _sandbox_lines() -> list[Line]:
    support = detect()
    lines = []
    if support.no_overlay:
        lines.append(("note", f"files will be in the portable mode: {support.no_overlay}"))
    else:
        lines.append(("ok", "each run gets copy-on-write files"))
    if support.no_interception:
        lines.append(("note", f"only the proxy will contain connections: {support.no_interception}"))
    else:
        lines.append(("ok", "every connection is intercepted"))
    if support.no_overlay or support.no_interception:
        lines.append(("note", f"to get the full sandbox: {remedy(support)}"))
    return lines


async def _examine(root: Path, settings: Settings) -> int:
    """Checks the agent's set-up, and if that is sound, runs the agent once. Returns the exit code."""
    async with open_context(root, settings) as context:
        runner = AgentRunner(context, settings.jobs[0], settings.config.worlds)
        lines = list(examine_set_up(runner))
        if not _has_problem(lines):
            lines += await examine_run(context, runner)
        _print((kind, context.secrets.hide(text)) for kind, text in lines)
    return int(_has_problem(lines))


def _has_problem(lines: list[Line]) -> bool:
    return any(kind == "problem" for kind, _ in lines)
