"""Makes `time` and `datetime` read the agent's clock."""

import contextlib
import datetime
import gc
import sys
import time
from typing import Any

from .clock_client import skipped
from .patching import Function, replace

# Modules that take `time.monotonic` under a name of their own, and that a .pth file may have imported already.
_EARLY_COPIES = {"threading": "_time", "queue": "time", "subprocess": "_time", "sched": "_time"}


def install() -> None:
    """Patches each function that reads the time, so that it adds the seconds skipped so far."""
    for name in ("time", "monotonic", "perf_counter"):
        replace(time, name, lambda read: read() + skipped())
        replace(time, f"{name}_ns", lambda read: read() + int(skipped() * 1e9))
    cpu_clocks = (time.CLOCK_PROCESS_CPUTIME_ID, time.CLOCK_THREAD_CPUTIME_ID)

    def skipped_on(clock: int) -> float:
        if clock < 0 or clock in cpu_clocks:  # a negative one is the CPU clock of a given process or thread
            return 0.0
        return skipped()

    def convert_now_by_default(convert: Function, seconds: float | None = None) -> Any:
        if seconds is None:
            seconds = time.time()
        return convert(seconds)

    replace(time, "clock_gettime", lambda read, clock: read(clock) + skipped_on(clock))
    replace(time, "clock_gettime_ns", lambda read, clock: read(clock) + int(skipped_on(clock) * 1e9))
    for name in ("localtime", "gmtime", "ctime"):
        replace(time, name, convert_now_by_default)
    replace(time, "asctime", lambda real, *moment: real(*(moment or [time.localtime()])))
    replace(time, "strftime", lambda real, form, *moment: real(form, *(moment or [time.localtime()])))
    for module, name in _EARLY_COPIES.items():
        if module in sys.modules:
            setattr(sys.modules[module], name, time.monotonic)
    with contextlib.suppress(ImportError, AttributeError):  # a Python without ctypes, or not CPython
        _patch_datetime()


def _patch_datetime() -> None:
    """Patches `now` and `utcnow` in the C type: a subclass would fail `type(value) is datetime` in every serializer."""
    import ctypes

    mark_type_modified = ctypes.pythonapi.PyType_Modified
    attributes = gc.get_referents(datetime.datetime.__dict__)[0]
    real_now = attributes["now"]
    real_utcnow = attributes["utcnow"]

    def now(cls: Any, tz: Any = None) -> Any:
        if skipped():
            return cls.fromtimestamp(time.time(), tz)
        return real_now(cls, tz)

    def utcnow(cls: Any) -> Any:
        return real_utcnow(cls) + datetime.timedelta(seconds=skipped())

    readers: list[Function] = [now, utcnow]
    for reader in readers:
        reader.__qualname__ = f"datetime.{reader.__name__}"
        attributes[reader.__name__] = classmethod(reader)
    mark_type_modified(ctypes.py_object(datetime.datetime))
