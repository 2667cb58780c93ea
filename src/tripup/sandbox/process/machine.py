"""How much this machine, or this container, has room for."""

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
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # "max" means no quota
        quota, period = map(int, (_CONTROL_GROUP / "cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def room_for_runs() -> int:
    memory = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        memory = min(memory, int((_CONTROL_GROUP / "memory.max").read_text()) * 3 // 4)
    return min(_MOST_RUNS, memory // _MEMORY_PER_RUN)


def allow_more_files() -> None:
    import resource  # not on Windows, where the launcher has to load in order to say so

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _FILES_WANTED)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
