"""Helpers that the demos share. Each demo runs the command line itself, just as a user would."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tripup.core.terminal import Style
from tripup.protocols.providers import BASE_URL_VARIABLES, KEY_VARIABLES

_AGENTS = Path(__file__).with_name("agents")


def copy_agents(folder: Path, *names: str) -> None:
    """Copies modules of `agents/` to a folder as plain scripts, so that a report names their lines as a user's."""
    for name in names:
        source = (_AGENTS / f"{name}.py").read_text()
        (folder / f"{name}.py").write_text(source.replace("from tripup.demo.agents.", "from "))


def agent_command(name: str) -> list[str]:
    """Returns the command that starts one of the programs in `agents/`."""
    return [sys.executable, str(_AGENTS / f"{name}.py")]


def announce(text: str) -> None:
    """Prints a heading for the next part of a demo."""
    print(f"\n{Style.of(sys.stdout)(f'== {text}', 'bold')}\n", flush=True)


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns this process's environment without the user's keys, providers and proxies, and with `variables`."""
    provider_variables = {*BASE_URL_VARIABLES, *KEY_VARIABLES}
    kept = {}
    for name, value in os.environ.items():
        if name not in provider_variables and not name.lower().endswith("_proxy"):
            kept[name] = value
    return kept | dict(variables)


def tripup(folder: Path, variables: Mapping[str, str], *words: str) -> int:
    """Runs a tripup command in `folder`, and returns its exit code."""
    sys.stdout.flush()
    with subprocess.Popen([sys.executable, "-m", "tripup", *words], cwd=folder, env=environment(variables)) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
