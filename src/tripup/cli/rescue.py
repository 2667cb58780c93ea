"""`tripup rescue -- COMMAND` runs a real job once, and switches its provider if that fails and a person approves.

The options that it shares with `tripup resume` are here too.
"""

import argparse
import os
from pathlib import Path
from string import Template

from msgspec.structs import replace

from tripup.cli.arguments import add_command, positive_int, seconds
from tripup.cli.terminal_loop import read_line, run_async
from tripup.config.load import load_config
from tripup.config.rescue import Rescue, is_url, parse_alternate
from tripup.core.terminal import is_interactive
from tripup.engine.context import dotenv, open_context
from tripup.engine.settings import Settings, jobs_of
from tripup.errors import TripupError
from tripup.faults.plan.spec import Case, parse_case
from tripup.rescue import drill, job
from tripup.rescue.approvals import ReadLine

EXIT_CODES = "exit codes: 0 completed, 1 the agent failed, 2 bad usage, 3 a person is needed"


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup rescue`."""
    parser.usage = "tripup rescue [options] -- COMMAND..."
    parser.epilog = EXIT_CODES
    add_command(parser, "the job, after --; left out, the one in tripup.toml")
    add_rescue_options(parser)
    group = parser.add_argument_group("a drill (inject a fault into the real job)")
    group.add_argument(
        "--fault", metavar="SPEC", action="append", default=[], help="such as rate-limit,on=model,at=73%%,times=forever"
    )
    group.add_argument(
        "--steps", metavar="N", type=positive_int, help="the job's length in calls (default: an earlier run's)"
    )
    group = parser.add_argument_group("the agent")
    group.add_argument("--agent", metavar="NAME", action="append", help="this agent of the config")
    group.add_argument("--task", metavar="NAME", action="append", help="this task of the config")
    group.add_argument(
        "--service",
        metavar="VAR",
        action="append",
        default=[],
        help="intercept calls to the URL in this environment variable",
    )
    group.add_argument(
        "--mcp-config", metavar="FILE", action="append", default=[], help="wrap the servers of this mcpServers file"
    )


def add_rescue_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that `tripup rescue` and `tripup resume` share."""
    parser.add_argument("--config", metavar="FILE", type=Path, help="read this file in place of tripup.toml")
    group = parser.add_argument_group("when a provider fails")
    group.add_argument(
        "--alternate",
        metavar="NAME=URL",
        action="append",
        default=[],
        help="another provider; add ,dialect=anthropic,model=NAME,key=VARIABLE where they differ",
    )
    group.add_argument(
        "--wait", metavar="SECONDS", type=float, help="how long to wait for a failure to pass by itself (default: 10)"
    )
    group.add_argument(
        "--approval-timeout", metavar="SECONDS", type=seconds, help="how long to wait for a decision (default: 3600)"
    )
    group.add_argument(
        "--reply-timeout", metavar="SECONDS", type=seconds, help="how long to wait for the model (default: 600)"
    )
    group.add_argument("--webhook", metavar="URL", help="post each proposal to this URL")


def rescue_rules(args: argparse.Namespace, root: Path, configured: Rescue) -> Rescue:
    """Returns the `configured` rules with the command line's options laid over them. Its alternates come first."""
    alternates = [parse_alternate(text) for text in args.alternate]
    names = {alternate.name for alternate in alternates}
    alternates += [alternate for alternate in configured.alternate if alternate.name not in names]
    values = {}
    for key in ("wait", "approval_timeout", "reply_timeout", "webhook"):
        values[key] = getattr(args, key)
        if values[key] is None:
            values[key] = getattr(configured, key)
    if values["webhook"]:
        values["webhook"] = _webhook_url(values["webhook"], root)
    try:
        return Rescue(alternate=alternates, retry_every=configured.retry_every, **values)
    except ValueError as error:
        raise TripupError(f"{error}.") from None


def _webhook_url(written: str, root: Path) -> str:
    """Returns the webhook's address, with its variables filled in from the environment and from .env."""
    url = Template(written).safe_substitute({**dotenv(root), **os.environ})
    if not is_url(url):
        problem = f"{written} does not hold one" if written.startswith("$") else "this is not one"
        raise TripupError(f"the webhook must be an http or https address, and {problem}.")
    return url


def terminal_reader() -> ReadLine | None:
    """Returns the function that reads a person's answer, or None if nobody is at a terminal."""
    if is_interactive():
        return read_line
    return None


def execute(args: argparse.Namespace) -> int:
    """Runs the job. Returns one of the EXIT_CODES."""
    root = Path.cwd()
    config = load_config(root, args.config)
    rules = rescue_rules(args, root, config.rescue)
    config = replace(config, services=[*config.services, *args.service], rescue=rules)
    config.mcp_config = [*config.mcp_config, *args.mcp_config]
    if not args.command and not config.agent:
        raise TripupError("no job was given. Put its command after --, as in: tripup rescue -- python job.py")
    jobs = jobs_of(config, args.command, args.agent, args.task)
    if len(jobs) > 1:
        raise TripupError(f"a rescue runs one job, and the config has {len(jobs)}. Choose with --agent and --task.")
    case = tuple(spec for text in args.fault for spec in parse_case(text))  # never the config's: this job is real
    return run_async(_rescue(root, Settings(jobs=jobs, config=config), case, args.steps))


async def _rescue(root: Path, settings: Settings, case: Case, steps: int | None) -> int:
    async with open_context(root, settings) as context:
        return await job.begin(context, *drill.number_faults(context, case, steps), terminal_reader())
