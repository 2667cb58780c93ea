"""Replaces functions of the standard library so that the agent cannot tell."""

import functools
import os
from collections.abc import Callable
from types import FunctionType, TracebackType
from typing import Any

Function = Callable[..., Any]
_FOLDER = os.path.dirname(__file__)


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """A function that acts like one written in C: it does not bind as a class's attribute, and it pickles by name."""

    def __reduce__(self) -> str:
        return self.__func__.__name__


def replace(owner: Any, name: str, replacement: Function) -> None:
    """Replaces a function of a module or a class, and keeps the hooks' frames out of its tracebacks.

    `replacement` is called with the original, and then the caller's arguments.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*arguments: Any, **keywords: Any) -> Any:
        try:
            return replacement(original, *arguments, **keywords)
        except BaseException as error:
            error.__traceback__ = _without_our_frames(error.__traceback__)
            raise  # a bare raise adds no frame

    binds = isinstance(owner, type) or isinstance(original, FunctionType)
    if binds:
        setattr(owner, name, patched)
    else:
        setattr(owner, name, _Builtin(patched))


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback:
        if not traceback.tb_frame.f_code.co_filename.startswith(_FOLDER):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next = traceback
        traceback = entry
    return traceback
