"""Runs a command's async work at a terminal: signals end it cleanly, and it may ask a question."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tripup.core.terminal import is_interactive
from tripup.core.text import printable
from tripup.engine.context import Ask

T = TypeVar("T")


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    """Returns uvloop's factory if it is installed, or None for asyncio's own loop."""
    try:
        import uvloop
    except ImportError:
        return None
    return uvloop.new_event_loop


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end. Ctrl-C, SIGTERM and a closed terminal all cancel it, so that it cleans up."""

    async def cancel_on_signals() -> T:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # one that is ignored, as under nohup, stays so
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await work

    # The proxy keeps every call, so at Python's own pace the collector would go over them again and again.
    gc.freeze()
    gc.set_threshold(20_000, 2, 2)  # what finished trials leave behind must still go soon
    try:
        with asyncio.Runner(loop_factory=_loop_factory()) as runner:
            return runner.run(cancel_on_signals())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


async def read_line(prompt: str) -> str:
    """Reads a line from the terminal without blocking the proxy. It can be cancelled."""
    print(printable(prompt), end="", file=sys.stderr, flush=True)
    loop = asyncio.get_running_loop()
    typed = asyncio.Event()
    loop.add_reader(sys.stdin.fileno(), typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin.fileno())
    return sys.stdin.readline().strip()


async def _ask(question: str) -> bool:
    answer = await read_line(f"{question} [y/N] ")
    return answer.lower() in ("y", "yes")


def asker() -> Ask | None:
    """Returns the function that asks the user a yes-or-no question, or None if nobody is at a terminal."""
    if is_interactive():
        return _ask
    return None
