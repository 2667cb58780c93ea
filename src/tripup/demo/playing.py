"""What the demos share. Each runs the command line itself, just as a user would."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tripup.core.terminal import Style
from tripup.protocols.providers import BASE_URL_VARIABLES, KEY_VARIABLES


def agent_command(name: str) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("agents") / f"{name}.py")]


def announce(text: str) -> None:
    print(f"\n{Style.of(sys.stdout)(f'== {text}', 'bold')}\n", flush=True)


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """None of the user's own keys, providers or proxies."""
    own = {*BASE_URL_VARIABLES, *KEY_VARIABLES}
    kept = {
        name: value for name, value in os.environ.items() if name not in own and not name.lower().endswith("_proxy")
    }
    return kept | dict(variables)


def tripup(folder: Path, variables: Mapping[str, str], *words: str) -> int:
    sys.stdout.flush()
    with subprocess.Popen([sys.executable, "-m", "tripup", *words], cwd=folder, env=environment(variables)) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
