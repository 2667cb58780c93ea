"""The debug log that `--verbose` prints. Each line names the run of the agent that it is about.

Only values that are fit for the catalog may be logged: those have had their secrets taken out.
"""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

LOGGER = logging.getLogger("tripup")
# Runs overlap. Every task and callback of one is started inside its `labelled` block, and so inherits this.
_label: ContextVar[str] = ContextVar("label", default="baseline")


@contextlib.contextmanager
def labelled(label: str) -> Iterator[None]:
    """Names the run that is started inside the block."""
    token = _label.set(label)
    try:
        yield
    finally:
        _label.reset(token)


def debug(message: str, *values: object) -> None:
    """Logs one line, as `logging.debug` would."""
    LOGGER.debug(f"[%s] {message}", _label.get(), *values)
