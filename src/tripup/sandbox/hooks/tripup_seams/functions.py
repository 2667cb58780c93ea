"""The `@tripup.tool` decorator, which lets a run record a Python function's calls and inject faults into them."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, writes: bool | None = None, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, writes: bool | None = None, name: str | None = None) -> Any:
    """Makes a function a seam, so that a run can record it, contain its writes, and make it raise, stall or lie.

    Outside a run it does nothing. Put it directly above the `def`, below any framework's own decorator.
    `writes=True` says that it changes something: it then really runs only while a recording is made.
    `name` is its name in targets, as in `tool:NAME`.
    """

    def decorate(function: F) -> F:
        if not inspect.isroutine(function) or isinstance(function, staticmethod | classmethod):
            raise TypeError(
                f"@tripup.tool takes a function, not {type(function).__name__}. Put it directly above the `def`, "
                "below other decorators, and give its options by name, as in @tripup.tool(writes=True)."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"@tripup.tool cannot record the generator {function.__name__}. Return a list instead.")
        tool_name = name or function.__name__

        @functools.wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            call = _prepare_call(function, tool_name, writes, arguments, keywords)
            if call:
                return call.make()
            return function(*arguments, **keywords)

        @functools.wraps(function)
        async def async_wrapper(*arguments: Any, **keywords: Any) -> Any:
            call = _prepare_call(function, tool_name, writes, arguments, keywords)
            if call:
                return await call.make_async()
            return await function(*arguments, **keywords)

        if inspect.iscoroutinefunction(function):
            return cast(F, async_wrapper)
        return cast(F, wrapper)

    if function is None:
        return decorate
    return decorate(function)


def _prepare_call(function: Any, name: str, writes: bool | None, arguments: Any, keywords: Any) -> Any:
    """Returns a call that goes through the run, or None where the function is simply to be called."""
    if not os.environ.get("TRIPUP_URL"):
        return None
    from .calling import FunctionCall

    try:
        bound = inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:  # which the function will raise in Python's own words
        return None
    return FunctionCall(function, name, writes, bound)
