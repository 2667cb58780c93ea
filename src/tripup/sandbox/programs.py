"""Makes a process that has stopped at `execve` run another program than the one that it asked for.

A seccomp listener cannot change a call's arguments. So the call is made to start over, and for that moment the
process is traced, which lets tripup set the registers that hold them.
"""

import contextlib
import ctypes
import os
import signal
import struct

from tripup.sandbox.hooks.isolation import checked, libc
from tripup.sandbox.kernel import SystemCall

# ptrace(2).
_DETACH = 17
_GET_REGISTERS = 0x4204
_SET_REGISTERS = 0x4205
_SEIZE = 0x4206
_INTERRUPT = 0x4207
_GENERAL_REGISTERS = 1
_ANY_THREAD = 0x40000000  # __WALL

_START_OVER = 513  # ERESTARTNOINTR, which only the kernel sees
# By machine: how many registers there are, and which hold the first two arguments and the stack pointer.
_REGISTERS = {"x86_64": (27, 14, 13, 19), "aarch64": (34, 0, 1, 31)}
_RED_ZONE = 128  # bytes below the stack pointer that a function may be using
_WORD = 8  # bytes


def run_instead(call: SystemCall, command: list[str]) -> None:
    """Makes the `execve` start over with this command, which must be short. Raises OSError if that is not allowed."""
    thread = call.thread
    _trace(_SEIZE, thread)
    pending = 0
    try:
        _trace(_INTERRUPT, thread)
        call.finish(_START_OVER)
        _, status = os.waitpid(thread, _ANY_THREAD)
        if not os.WIFSTOPPED(status):  # the agent has killed it already
            return
        if os.WSTOPSIG(status) != signal.SIGTRAP:
            pending = os.WSTOPSIG(status)
        _set_arguments(thread, command)
    finally:
        with contextlib.suppress(OSError):
            _trace(_DETACH, thread, 0, pending)


def _set_arguments(thread: int, command: list[str]) -> None:
    """Puts the command on the free part of the thread's stack, and points the call's first two arguments at it."""
    count, path_register, words_register, stack_register = _REGISTERS[os.uname().machine]
    registers = (ctypes.c_uint64 * count)()
    vector = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(registers), ctypes.sizeof(registers)))
    _trace(_GET_REGISTERS, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))

    texts = [os.fsencode(word) + b"\0" for word in command]
    table_size = _WORD * (len(texts) + 1)
    start = registers[stack_register] - _RED_ZONE - table_size - sum(map(len, texts))
    start -= start % _WORD
    addresses = [start + table_size + sum(map(len, texts[:index])) for index in range(len(texts))]
    block = ctypes.create_string_buffer(struct.pack(f"{len(texts) + 1}P", *addresses, 0) + b"".join(texts))
    size = len(block) - 1
    local = struct.pack("PN", ctypes.addressof(block), size)
    remote = struct.pack("PN", start, size)
    one = ctypes.c_ulong(1)
    checked(libc.process_vm_writev(thread, local, one, remote, one, ctypes.c_ulong(0)), "writing the agent's memory")

    registers[path_register] = addresses[0]
    registers[words_register] = start
    _trace(_SET_REGISTERS, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))


def _trace(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    checked(libc.ptrace(request, thread, ctypes.c_void_p(address), ctypes.c_void_p(data)), "tracing the command")
