"""Loads another team's suite from a file or a pinned URL. A suite is data: it can never run a command."""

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
_DOWNLOAD_TIMEOUT = 30  # seconds
_PIN = re.compile(r"#sha256=([0-9a-fA-F]{64})$")


class Suite(Struct, forbid_unknown_fields=True):
    """The tasks and faults that one entry of `include` adds to the config."""

    format: int = SUITE_FORMAT
    task: list[Task] = []
    fault: list[dict[str, Any]] = []


def load_suite(root: Path, source: str) -> Suite:
    """Reads and checks a suite. `source` is a path under `root`, or a URL that ends in `#sha256=DIGEST`."""
    is_url = source.startswith(("http://", "https://"))
    path = _download(root, source) if is_url else root / source
    text = read_text(path)
    name = _PIN.sub("", source)
    table = parse_toml(text, name)
    if isinstance(table.get("format"), int):
        refuse_newer(f"the suite {name}", table["format"], SUITE_FORMAT)
    others = sorted(table.keys() - set(Suite.__struct_fields__))
    if others:
        raise TripupError(f'{name}: an included suite holds only [[task]] and [[fault]] tables, not "{others[0]}".')
    suite = convert(table, Suite, name, text)
    for task in suite.task:
        if any(turn.startswith("-") for turn in task.texts):  # `python -c` and the like would run it
            raise TripupError(f'{name}: a task begins with "-", and the agent could take it for an option.')
        task.included = True
    return suite


def _download(root: Path, url: str) -> Path:
    """Returns the path of a pinned URL's local copy, which is fetched unless an intact one is there."""
    pin = _PIN.search(url)
    if pin is None:
        raise TripupError(
            f"include: {url} is not pinned. Add #sha256= and the file's digest, which `sha256sum suite.toml` prints."
        )
    address = url[: pin.start()]
    pinned_digest = pin[1].lower()
    copy = root / ".tripup" / "suites" / f"{pinned_digest}.toml"
    if copy.is_file() and hashlib.sha256(copy.read_bytes()).hexdigest() == pinned_digest:
        return copy
    try:
        with urllib.request.urlopen(address, timeout=_DOWNLOAD_TIMEOUT) as reply:
            content = reply.read(MAX_OUTPUT)
    except (OSError, ValueError, HTTPException) as error:
        raise TripupError(f"include: cannot fetch {address}: {error}. Include a local copy instead.") from None
    digest = hashlib.sha256(content).hexdigest()
    if digest != pinned_digest:
        raise TripupError(f"include: {address} has changed. Read it, and then pin it with #sha256={digest}")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(content)
    return copy
