"""Measures how many agents this machine, or this container, has room for."""

import contextlib
import math
import os
from pathlib import Path

import psutil

from tripup.core import limits

_MEMORY_PER_RUN = 300 * limits.MIB  # a cold agent with a large framework; a fork needs about a tenth
_MOST_RUNS = 64
_FILES_WANTED = 8192  # a run takes about 20, and the usual limits are 256 and 1024
_CONTROL_GROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    """Returns how many cores this process may use, within its container's quota."""
    count = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        count = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):  # "max" means no quota
        quota, period = map(int, (_CONTROL_GROUP / "cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def room_for_runs() -> int:
    """Returns how many agents fit in the free memory, and in three quarters of a container's limit."""
    memory = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        limit = int((_CONTROL_GROUP / "memory.max").read_text())
        memory = min(memory, limit * 3 // 4)
    return min(_MOST_RUNS, memory // _MEMORY_PER_RUN)


def allow_more_files() -> None:
    """Raises this process's limit on open files, as far as it needs and may."""
    import resource  # not on Windows, where the launcher has to load in order to say so

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
