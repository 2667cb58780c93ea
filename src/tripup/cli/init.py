"""`tripup init [-- COMMAND]` writes a tripup.toml, which is blank or drafted from a run of the agent."""

import argparse
import os
import sys
from pathlib import Path

from tripup.cli.scenario_options import add_scenario_options, scenario_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.load import FILE, config_file
from tripup.config.schema import Config
from tripup.core import words
from tripup.core.calls import History
from tripup.core.terminal import Style, say
from tripup.engine.baseline import prepare
from tripup.engine.consent import CannotContain
from tripup.engine.context import open_context
from tripup.engine.scenario import set_up_scenario
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.report import draft, files


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup init`."""
    parser.usage = "tripup init [options] [-- COMMAND...]"
    parser.epilog = "With a command, it runs the agent with no fault, or replays that run, and drafts the file from it."
    add_scenario_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Writes the config file. It never overwrites one."""
    root = Path.cwd()
    path = args.config or root / FILE
    if os.path.lexists(path):
        raise _already_configured(path.name)
    if not args.config and config_file(root):
        raise _already_configured("pyproject.toml")
    files.check_writable(str(path), "init")
    if not args.command:
        text = draft.BLANK
        notes = [("next", 'name your agent in it, or: tripup run -- python agent.py "task"')]
    else:
        args.config = None  # it names the file to write, so there is none to read
        text, notes = run_async(_draft(root, scenario_settings(args, root)))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    style = Style.of(sys.stdout)
    notes.insert(-1, ("wrote", path.name))  # before the last note, which says what to do next
    say(sys.stdout, [style.field(label, line, indent=0) for label, line in notes])
    return 0


def _already_configured(name: str) -> TripupError:
    return TripupError(f"{name} already holds a config, and is left as it is. For a draft, add --config draft.toml.")


async def _draft(root: Path, settings: Settings) -> tuple[str, list[tuple[str, str]]]:
    """Drafts a config from the agent's baseline. Returns its text, and labelled notes for the user."""
    job = settings.jobs[0]
    notes = []
    async with open_context(root, settings, asker()) as context:
        async with set_up_scenario(context, job) as setup:
            try:
                prepared = await prepare(setup)
            except CannotContain as refusal:  # the draft is where its user can say which of those tools only read
                notes.append(("note", "some tools cannot be contained, so the agent was not run again. Check `reads`."))
                prepared = setup.with_baseline(refusal.baseline or History())
            scenario = prepared.scenario()
        if prepared.baseline.calls:
            notes.insert(0, ("baseline", words.baseline_line(scenario.baseline)))
        if scenario.command != job.command:
            notes.append(("note", "a secret was left out of `command`. Give it to the agent in a variable."))
    opaque_tools = prepared.recording.facts.opaque_tools
    text = draft.draft_config(scenario.command, prepared.baseline, opaque_tools, _keys_from_options(settings))
    return text, [*notes, ("next", "edit it; then `tripup run`, or `tripup gate`")]


def _keys_from_options(settings: Settings) -> dict[str, object]:
    """Returns the config keys that say what the command line's options said, where that is not the default."""
    config = settings.config
    keys: dict[str, object] = {"services": config.services, "timeout": settings.timeout}
    if settings.recordings != config.recordings:
        keys["recordings"] = settings.recordings
    defaults = Config()
    for key in ("sandbox", "files", "verify", "databases"):
        if getattr(config, key) != getattr(defaults, key):
            keys[key] = getattr(config, key)
    return {key: value for key, value in keys.items() if value}
