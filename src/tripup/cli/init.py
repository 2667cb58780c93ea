"""`tripup init [-- COMMAND]`."""

import argparse
import os
import sys
from contextlib import aclosing
from pathlib import Path

from tripup.cli.scenario_options import add_scenario_options, scenario_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.load import FILE, config_file
from tripup.config.schema import Config
from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.engine.baseline import prepare
from tripup.engine.baseline_errors import CannotContain
from tripup.engine.context import open_context
from tripup.engine.scenario import PreparedScenario
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.report import draft, files


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tripup init [options] [-- COMMAND...]"
    parser.epilog = "With a command, it runs the agent with no fault, or replays that run, and drafts the file from it."
    add_scenario_options(parser)


def execute(args: argparse.Namespace) -> int:
    root = Path.cwd()
    path = args.config or root / FILE
    if os.path.lexists(path) or (not args.config and config_file(root)):
        found = path if os.path.lexists(path) else root / "pyproject.toml"
        raise TripupError(
            f"{found.name} already holds a config, and is left as it is. For a draft, add --config draft.toml."
        )
    files.check_writable(str(path), "init")
    if not args.command:
        text, notes = draft.BLANK, [("next", 'name your agent in it, or: tripup run -- python agent.py "task"')]
    else:
        args.config = None
        text, notes = run_async(_draft(root, scenario_settings(args, root)))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    style = Style.of(sys.stdout)
    say(
        sys.stdout,
        [style.field(label, line, indent=0) for label, line in (*notes[:-1], ("wrote", path.name), notes[-1])],
    )
    return 0


async def _draft(root: Path, settings: Settings) -> tuple[str, list[tuple[str, str]]]:
    job, notes = settings.jobs[0], []
    async with open_context(root, settings, asker()) as context:
        async with aclosing(PreparedScenario(context, job)) as prepared:
            try:
                await prepare(prepared)
            except CannotContain:  # the draft is where its user can say which of those tools only read
                notes.append(("note", "some tools pass no seam, so the agent was not run again. Check `reads`."))
            scenario = prepared.scenario()
        if prepared.baseline.calls:
            notes.insert(0, ("baseline", words.baseline_line(scenario.baseline)))
        if scenario.command != job.command:
            notes.append(("note", "a secret was left out of `command`. Give it to the agent in a variable."))
    elsewhere = settings.recordings if settings.recordings != settings.config.recordings else None
    wanted = {"services": settings.config.services, "timeout": settings.timeout, "recordings": elsewhere}
    defaults = Config()
    for key in ("sandbox", "files", "verify", "databases"):
        wanted[key] = getattr(settings.config, key) if getattr(settings.config, key) != getattr(defaults, key) else None
    own: dict[str, object] = {key: value for key, value in wanted.items() if value}
    text = draft.drafted(scenario.command, prepared.baseline, prepared.recording.facts.opaque_tools, own)
    return text, [*notes, ("next", "edit it; then `tripup run`, or `tripup gate`")]
