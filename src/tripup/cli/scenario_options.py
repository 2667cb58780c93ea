"""The options of every command that runs an agent, and the settings that they make."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.arguments import add_command, non_negative_int, positive_int, seconds, share
from tripup.cli.outputs import failing_names
from tripup.cli.verbose import add_verbose_option
from tripup.config.load import cases_of, load_config
from tripup.config.task_files import load_tasks
from tripup.engine.settings import DEFAULT_TOKEN_BUDGET, Settings, jobs_of
from tripup.errors import TripupError
from tripup.faults.plan.spec import parse_case


def _world(text: str) -> tuple[str, str]:
    """Parses the VAR=WORLD of `--world`."""
    place, _, source = text.partition("=")
    if not (place and source):
        raise argparse.ArgumentTypeError(f'write VAR=WORLD, such as SHOP_URL=shop, not "{text}"')
    return place, source


def add_agent_options(parser: argparse.ArgumentParser, with_tasks: bool = True) -> None:
    """Adds the options that say which agent to run, on which tasks, and with which services."""
    add_command(parser, "the agent, after --; left out, those in tripup.toml")
    add_verbose_option(parser)
    group = parser.add_argument_group("the agent")
    group.add_argument("--config", metavar="FILE", type=Path, help="read this file in place of tripup.toml")
    group.add_argument("--agent", metavar="NAME", action="append", help="only this agent of the config")
    if with_tasks:
        group.add_argument("--task", metavar="NAME", action="append", help="only this task of the config")
        group.add_argument(
            "--tasks", metavar="FILE", type=Path, action="append", help="read tasks from CSV or JSON Lines"
        )
    else:
        parser.set_defaults(task=None, tasks=None)
    group.add_argument(
        "--service",
        metavar="VAR",
        action="append",
        default=[],
        help="intercept calls to the URL in this environment variable",
    )
    group.add_argument(
        "--world",
        metavar="VAR=WORLD",
        type=_world,
        action="append",
        default=[],
        help="give each trial its own copy of a fake service: shop, or a .py file",
    )
    group.add_argument(
        "--mcp-config", metavar="FILE", action="append", default=[], help="wrap the servers of this mcpServers file"
    )
    group.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=seconds,
        help="count a trial as hung after this long (default: 3 x the baseline's time + 120)",
    )


def add_scenario_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Adds the options of a command that runs trials. Returns the group on running them, for it to add to."""
    add_agent_options(parser)
    group = parser.add_argument_group("recording and containment")
    group.add_argument("--recordings", metavar="DIR", help="the folder of recordings (default: tripup-recordings)")
    group.add_argument(
        "--record", action="store_true", help="record a new baseline (the run with no fault); its writes are real"
    )
    group.add_argument(
        "--refresh-model", action="store_true", help="get new replies from the model, without making any real write"
    )
    add_model_options(group)
    group.add_argument(
        "--writes",
        choices=("contained", "live"),
        default="contained",
        help="live makes every trial's writes real, and needs --reset",
    )
    group.add_argument(
        "--reset", metavar="COMMAND", default="", help="a command that resets a disposable backend before each run"
    )
    group.add_argument(
        "--yes", "-y", action="store_true", help="do not ask before running tools whose writes tripup cannot intercept"
    )
    group.add_argument(
        "--approver", choices=("grant", "deny", "silent"), help="the scripted answer to the tools in [approval]"
    )
    group = add_sandbox_options(parser)
    group.add_argument(
        "--files", choices=("keep", "discard"), help="what becomes of a new baseline's file changes (default: keep)"
    )
    group.add_argument(
        "--verify",
        metavar="COMMAND",
        help="a command that checks the files after each run, and exits 0 if the job is done",
    )
    group = parser.add_argument_group("held-out cases")
    group.add_argument("--hold-out", metavar="SHARE", type=share, help="leave out this share of tasks and faults")
    group.add_argument("--reveal", action="store_true", help="run the held-out cases too, and report the gap")
    group = parser.add_argument_group("running the trials")
    add_seed_and_clock_options(group)
    group.add_argument(
        "--jobs",
        "-j",
        metavar="N",
        type=positive_int,
        help="how many trials may use the CPU at once (default: the number of cores)",
    )
    return group


def add_model_options(group: argparse._ArgumentGroup) -> None:
    """Adds the options that say who answers for the model, and what that may cost."""
    group.add_argument(
        "--model",
        choices=("live", "replay", "scripted"),
        default="live",
        help="live sends upstream what the recording lacks; replay sends nothing, and needs no key; "
        "scripted is replay with a stand-in for the model",
    )
    group.add_argument(
        "--token-budget",
        metavar="N",
        type=non_negative_int,
        default=DEFAULT_TOKEN_BUDGET,
        help=f"the most tokens that live calls may spend (default: {DEFAULT_TOKEN_BUDGET:,})",
    )


def add_seed_and_clock_options(group: argparse._ArgumentGroup) -> None:
    """Adds `--seed` and `--cold`."""
    group.add_argument(
        "--seed", metavar="N", type=int, default=0, help="the seed for the faults and for the agent's `random`"
    )
    group.add_argument("--cold", action="store_true", help="start a new process for each trial, and use the real clock")


def add_sandbox_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Adds the options that say how a run is contained, and returns their group."""
    group = parser.add_argument_group("the sandbox and the end state")
    group.add_argument(
        "--sandbox",
        choices=("auto", "off"),
        help="off turns off the Linux sandbox, and restores files from copies (default: auto)",
    )
    group.add_argument(
        "--database",
        metavar="VAR",
        action="append",
        default=[],
        help="give each trial its own copy of the PostgreSQL database whose URL is in this variable",
    )
    return group


def add_judge_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--judge`."""
    group = parser.add_argument_group("the judge")
    group.add_argument(
        "--judge",
        metavar="MODEL",
        default="",
        help="the model that reads the answers: auto for the agent's own, off for the rules alone (default: auto)",
    )


def agent_settings(args: argparse.Namespace, root: Path) -> Settings:
    """Returns the settings that tripup.toml and the options of `add_agent_options` make.

    It also reads the sandbox options, `--fault`, `--fail-on` and `--judge`, where the command has them.
    """
    config = load_config(root, args.config)
    config = replace(
        config, services=[*config.services, *args.service], mcp_config=[*config.mcp_config, *args.mcp_config]
    )
    config.worlds = config.worlds | dict(args.world)
    config.sandbox = getattr(args, "sandbox", None) or config.sandbox
    config.databases = [*config.databases, *getattr(args, "database", [])]
    if getattr(args, "fail_on", None):  # kept with the run, so that `tripup replay` agrees with it
        config.gate.fail_on = sorted(failing_names(args.fail_on, config.gate) or ())
    task_names = args.task or None
    if args.tasks:
        config.task = load_tasks(args.tasks)
        task_names = args.task or []
    jobs = jobs_of(config, args.command, args.agent, task_names)
    faults = getattr(args, "fault", None)
    cases = [parse_case(text) for text in faults] if faults else cases_of(config)
    return Settings(
        jobs=jobs,
        config=config,
        cases=cases,
        timeout=args.timeout or config.timeout,
        judge=getattr(args, "judge", "") or config.judge,
    )


def scenario_settings(args: argparse.Namespace, root: Path) -> Settings:
    """Returns the settings that tripup.toml and the options of `add_scenario_options` make.

    Raises TripupError for options that do not go together.
    """
    settings = agent_settings(args, root)
    settings.config = replace(settings.config, files=args.files or settings.config.files)
    if args.verify is not None:
        settings.config.verify = args.verify
    if args.hold_out is not None:
        settings.config.hold_out = args.hold_out
    if args.reveal and not settings.config.hold_out:
        raise TripupError("--reveal: nothing is held out. Add --hold-out 20%, or hold_out = 0.2 to tripup.toml.")
    flag = _flag_that_needs_a_live_model(args)
    if flag and args.model != "live":
        raise TripupError(f"--model {args.model} sends nothing upstream, and {flag} must. Leave one of them out.")
    if args.approver:
        if not settings.config.approval.tools:
            raise TripupError("--approver: name the tools by which the agent asks, under [approval] in tripup.toml.")
        settings.config.approval.answer = args.approver
    if args.writes == "live" and not args.reset:
        raise TripupError(
            "--writes live and --reset COMMAND go together: each trial's writes are real, so the backend must be "
            "put back before the next. If it needs no reset, pass --reset true."
        )
    recordings = args.recordings or settings.config.recordings
    if (root / recordings).is_file():
        raise TripupError(f"{recordings} is a file, and recordings are kept in a folder. Name one with --recordings.")
    return replace(
        settings,
        recordings=recordings,
        seed=args.seed,
        at_once=args.jobs,
        cold=args.cold,
        model=args.model,
        token_budget=args.token_budget,
        record=args.record,
        refresh_model=args.refresh_model,
        live_writes=args.writes == "live",
        reset=args.reset,
        yes=args.yes,
        reveal=args.reveal,
    )


def _flag_that_needs_a_live_model(args: argparse.Namespace) -> str | None:
    if args.record and args.model != "scripted":  # with a script, it records the tools alone
        return "--record"
    if args.refresh_model:
        return "--refresh-model"
    if args.writes == "live":
        return "--writes live"
    return None
