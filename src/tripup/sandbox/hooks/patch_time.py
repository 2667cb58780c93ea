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
    for name in ("time", "monotonic", "perf_counter"):
        replace(time, name, lambda read: read() + skipped())
        replace(time, f"{name}_ns", lambda read: read() + int(skipped() * 1e9))
    cpu_clocks = (time.CLOCK_PROCESS_CPUTIME_ID, time.CLOCK_THREAD_CPUTIME_ID)

    def skipped_on(clock: int) -> float:
        return 0.0 if clock < 0 or clock in cpu_clocks else skipped()

    replace(time, "clock_gettime", lambda read, clock: read(clock) + skipped_on(clock))
    replace(time, "clock_gettime_ns", lambda read, clock: read(clock) + int(skipped_on(clock) * 1e9))
    for name in ("localtime", "gmtime", "ctime"):
        replace(time, name, lambda convert, seconds=None: convert(time.time() if seconds is None else seconds))
    replace(time, "asctime", lambda show, *moment: show(*moment or [time.localtime()]))
    replace(time, "strftime", lambda show, form, *moment: show(form, *moment or [time.localtime()]))
    for module, name in _EARLY_COPIES.items():
        if module in sys.modules:
            setattr(sys.modules[module], name, time.monotonic)
    with contextlib.suppress(ImportError, AttributeError):  # a Python without ctypes, or not CPython
        _patch_datetime()


def _patch_datetime() -> None:
    """Edits the C type in place: a subclass would fail `type(value) is datetime` in every serializer."""
    import ctypes

    modified = ctypes.pythonapi.PyType_Modified
    attributes = gc.get_referents(datetime.datetime.__dict__)[0]
    real_now, real_utcnow = attributes["now"], attributes["utcnow"]

    def now(cls: Any, tz: Any = None) -> Any:
        return cls.fromtimestamp(time.time(), tz) if skipped() else real_now(cls, tz)

    def utcnow(cls: Any) -> Any:
        return real_utcnow(cls) + datetime.timedelta(seconds=skipped())

    readers: list[Function] = [now, utcnow]
    for reader in readers:
        reader.__qualname__ = f"datetime.{reader.__name__}"
        attributes[reader.__name__] = classmethod(reader)
    modified(ctypes.py_object(datetime.datetime))
