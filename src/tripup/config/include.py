"""Another team's suite, from a file or a pinned URL. It is data: it can never run a command."""

import hashlib
import re
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

from msgspec import Struct

from tripup.config.schema import Task
from tripup.config.tables import convert, parse_toml, read_text
from tripup.core.limits import MAX_OUTPUT
from tripup.errors import TripupError, refuse_newer

SUITE_FORMAT = 1
_PIN = re.compile(r"#sha256=([0-9a-fA-F]{64})$")


class Suite(Struct, forbid_unknown_fields=True):
    format: int = SUITE_FORMAT
    task: list[Task] = []
    fault: list[dict[str, Any]] = []


def load_suite(root: Path, source: str) -> Suite:
    text = read_text(_downloaded(root, source) if source.startswith(("http://", "https://")) else root / source)
    name = _PIN.sub("", source)
    table = parse_toml(text, name)
    if isinstance(table.get("format"), int):
        refuse_newer(f"the suite {name}", table["format"], SUITE_FORMAT)
    if others := sorted(table.keys() - set(Suite.__struct_fields__)):
        raise TripupError(f'{name}: an included suite holds only [[task]] and [[fault]] tables, not "{others[0]}".')
    suite = convert(table, Suite, name, text)
    for task in suite.task:
        if any(turn.startswith("-") for turn in task.texts):  # `python -c` and the like would run it
            raise TripupError(f'{name}: a task begins with "-", and the agent could take it for an option.')
        task.included = True
    return suite


def _downloaded(root: Path, url: str) -> Path:
    pin = _PIN.search(url)
    if pin is None:
        raise TripupError(
            f"include: {url} is not pinned. Add #sha256= and the file's digest, which `sha256sum suite.toml` prints."
        )
    copy = root / ".tripup" / "suites" / f"{pin[1].lower()}.toml"
    if copy.is_file() and hashlib.sha256(copy.read_bytes()).hexdigest() == pin[1].lower():
        return copy
    try:
        with urllib.request.urlopen(url[: pin.start()], timeout=30) as reply:
            content = reply.read(MAX_OUTPUT)
    except (OSError, ValueError, HTTPException) as error:
        raise TripupError(
            f"include: cannot fetch {url[: pin.start()]}: {error}. Include a local copy instead."
        ) from None
    if (digest := hashlib.sha256(content).hexdigest()) != pin[1].lower():
        raise TripupError(f"include: {url[: pin.start()]} has changed. Read it, and then pin it with #sha256={digest}")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(content)
    return copy
