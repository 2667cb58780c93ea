"""Puts the calling process, and all that it starts, into a sandbox. Linux only, and no privilege is needed.

Files: a mount namespace in which chosen folders are copy-on-write overlays and the rest is read-only.
Connections: a seccomp filter that stops the process at a few system calls until tripup has answered.
"""

import contextlib
import ctypes
import errno
import json
import os
import socket
import struct
from collections.abc import Iterator
from typing import Any

# By machine: the audit number of the architecture, and the numbers of the system calls.
ARCHITECTURES = {
    "x86_64": (
        0xC000003E,
        {"seccomp": 317, "connect": 42, "listen": 50, "rename": 82, "renameat": 264, "renameat2": 316}
        | {"execve": 59, "open": 2, "openat": 257, "fcntl": 72, "nanosleep": 35, "clock_nanosleep": 230}
        | {"write": 1, "pwrite64": 18, "writev": 20, "pwritev": 296, "sendfile": 40, "copy_file_range": 326},
    ),
    "aarch64": (
        0xC00000B7,
        {"seccomp": 277, "connect": 203, "listen": 201, "renameat": 38, "renameat2": 276}
        | {"execve": 221, "openat": 56, "fcntl": 25, "nanosleep": 101, "clock_nanosleep": 115}
        | {"write": 64, "pwrite64": 68, "writev": 66, "pwritev": 70, "sendfile": 71, "copy_file_range": 285},
    ),
}

# unshare(2) and mount(2).
_NEW_MOUNTS = 0x20000
_NEW_USER = 0x10000000
_BIND = 0x1000
_RECURSIVE = 0x4000
_SLAVE = 0x80000

# mount_setattr(2).
_MOUNT_SETATTR = 442
_AT_CWD = -100
_AT_RECURSIVE = 0x8000
_READ_ONLY = 1

# prctl(2) and capget(2).
_READ_BOUND = 23
_DROP_BOUND = 24
_NO_NEW_PRIVILEGES = 38
_CAPABILITY_VERSION = 0x20080522
_CAPABILITY_COUNT = 64
_CAPABILITY_BYTES = 24

# seccomp(2).
_SET_FILTER = 1
_NEW_LISTENER = 8
_ONLY_FATAL_SIGNALS = 32
_NO_SPECULATION_PENALTY = 4

# A filter's BPF instructions, the offsets from which it loads, and its results.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_ANY_BIT = 0x45
_RETURN = 0x06
_CALL_OFFSET = 0
_ARCHITECTURE_OFFSET = 4
_ARGUMENTS_OFFSET = 16
_ALLOW = 0x7FFF0000
_NOTIFY = 0x7FC00000

# The calls that stop a process only if one argument passes a test: its index, the test, and the test's operand.
_SET_LOCK = 6  # F_SETLK
_CONDITIONS = {
    "open": (1, _JUMP_IF_ANY_BIT, os.O_WRONLY | os.O_RDWR),
    "openat": (2, _JUMP_IF_ANY_BIT, os.O_WRONLY | os.O_RDWR),
    "fcntl": (1, _JUMP_IF_EQUAL, _SET_LOCK),
}

_CANNOT_ENTER = 126  # an exit code
ENTERED = b"!"  # what a process sends once it is inside, before its pid; anything else is the reason why it is not

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, action: str) -> int:
    """Returns the result of a C call. If it failed, raises its `errno`, with `action` as the error's file name."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), action)
    return result


class Isolation:
    """Moves the calling process into a sandbox.

    Make it before the process has changed namespace, so that it can give the agent the privileges that it had.
    """

    def __init__(self) -> None:
        self._header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
        self._capabilities = ctypes.create_string_buffer(_CAPABILITY_BYTES)
        libc.capget(self._header, self._capabilities)
        self._withheld = [number for number in range(_CAPABILITY_COUNT) if _prctl(_READ_BOUND, number) == 0]

    def enter(self, plan: dict[str, Any], channel: socket.socket) -> None:
        """Enters for good, and sends tripup the descriptor that answers for the filter. Exits if it cannot enter."""
        listeners = []
        try:
            if plan["overlays"]:
                _new_mount_namespace()
                _mount(plan)
                self._give_up_privileges()
            if plan["supervised"]:
                listeners.append(_install_filter(plan["supervised"]))
        except OSError as error:
            channel.sendall(f"{error.filename}: {error.strerror}".encode(errors="replace"))
            os._exit(_CANNOT_ENTER)
        socket.send_fds(channel, [ENTERED + str(os.getpid()).encode()], listeners)
        for listener in listeners:
            os.close(listener)

    @contextlib.contextmanager
    def files_only(self, plan: dict[str, Any]) -> Iterator[None]:
        """Enters the overlays for a while. Forks made afterwards can enter sandboxes of their own."""
        folder = os.getcwd()
        _new_mount_namespace()
        outside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        _new_mount_namespace()
        _mount(plan)
        yield
        checked(libc.setns(outside, _NEW_MOUNTS), "leaving the mount namespace")
        os.close(outside)
        os.chdir(folder)

    def _give_up_privileges(self) -> None:
        for number in self._withheld:
            _prctl(_DROP_BOUND, number)
        checked(libc.capset(self._header, self._capabilities), "giving up capabilities")


def probe(plan: str, channel_fd: str) -> None:
    """Enters a sandbox, to show whether that works here, and waits in it until tripup hangs up."""
    connection = socket.socket(fileno=int(channel_fd))
    Isolation().enter(json.loads(plan), connection)
    connection.recv(1)
    os._exit(0)


def _prctl(option: int, value: int) -> int:
    return int(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _new_mount_namespace() -> None:
    if libc.unshare(_NEW_MOUNTS) < 0:
        _new_user_namespace()
        checked(libc.unshare(_NEW_MOUNTS), "making a mount namespace")
    checked(libc.mount(None, b"/", None, _RECURSIVE | _SLAVE, None), "keeping mounts private")


def _new_user_namespace() -> None:
    """Makes a user namespace in which the process keeps its user and group, and may mount."""
    user = os.geteuid()
    group = os.getegid()
    with _every_owner_mapped() if user == 0 else contextlib.nullcontext():
        checked(libc.unshare(_NEW_USER), "making a user namespace")
    if not _read("/proc/self/uid_map"):
        _write("/proc/self/uid_map", f"{user} {user} 1")
    if not _read("/proc/self/gid_map"):
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/gid_map", f"{group} {group} 1")


@contextlib.contextmanager
def _every_owner_mapped() -> Iterator[None]:
    """Lets root change other users' files, as it can outside. Only a process that stayed outside may write that map."""
    parent = os.getpid()
    read_fd, write_fd = os.pipe()
    child = os.fork()
    if child == 0:
        with contextlib.suppress(OSError):
            os.close(write_fd)
            os.read(read_fd, 1)  # returns when the parent closes its end, once it is in the new namespace
            for name in ("uid_map", "gid_map"):
                ranges = [line.split() for line in _read(f"/proc/self/{name}").splitlines()]
                _write(f"/proc/{parent}/{name}", "".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        os._exit(0)
    try:
        yield
    finally:
        os.close(read_fd)
        os.close(write_fd)
        os.waitpid(child, 0)


def _read(path: str) -> str:
    with open(path, "rb", 0) as file:
        return file.read().decode()


def _write(path: str, text: str) -> None:
    with open(path, "wb", 0) as file:
        file.write(text.encode())


def _mount(plan: dict[str, Any]) -> None:
    """Mounts the plan's overlays and shared folders, and makes all else but /proc read-only."""
    # Each folder is opened first and named by its descriptor, since one mount may cover the path of the next.
    paths = {path for overlay in plan["overlays"] for path in overlay} | set(plan["shared"])
    opened = {path: os.open(path, os.O_PATH) for path in paths}
    name = {path: f"/proc/self/fd/{fd}" for path, fd in opened.items()}
    for folder, upper, work in plan["overlays"]:
        options = f"lowerdir={name[folder]},upperdir={name[upper]},workdir={name[work]},userxattr,volatile"
        checked(libc.mount(b"overlay", os.fsencode(folder), b"overlay", 0, options.encode()), f"covering {folder}")
    for folder in plan["shared"]:
        checked(libc.mount(name[folder].encode(), os.fsencode(folder), None, _BIND, None), f"sharing {folder}")
    for fd in opened.values():
        os.close(fd)
    _change_mount("/", _AT_RECURSIVE, add=_READ_ONLY)
    for folder in ("/proc", *plan["shared"], *(overlay[0] for overlay in plan["overlays"])):
        _change_mount(folder, 0, remove=_READ_ONLY)
    os.chdir(plan["cwd"])


def _change_mount(folder: str, flags: int, add: int = 0, remove: int = 0) -> None:
    """Adds or removes attributes of the mount at this folder."""
    attributes = struct.pack("QQQQ", add, remove, 0, 0)
    size = ctypes.c_size_t(len(attributes))
    checked(libc.syscall(_MOUNT_SETATTR, _AT_CWD, os.fsencode(folder), flags, attributes, size), f"protecting {folder}")


def _install_filter(names: list[str]) -> int:
    """Stops the process at these system calls. Returns the descriptor that answers for them."""
    architecture, numbers = ARCHITECTURES[os.uname().machine]
    # Each instruction is an operation, how many to skip if it is true, how many if it is false, and an operand.
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, _CALL_OFFSET),
    ]
    for name in names:
        if name in numbers:
            decision = _decision(name)
            program += [(_JUMP_IF_EQUAL, 0, len(decision), numbers[name]), *decision]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    checked(_prctl(_NO_NEW_PRIVILEGES, 1), "giving up new privileges")
    flags = _NEW_LISTENER | _NO_SPECULATION_PENALTY
    listener = libc.syscall(numbers["seccomp"], _SET_FILTER, flags | _ONLY_FATAL_SIGNALS, header)
    if listener < 0 and ctypes.get_errno() == errno.EINVAL:  # that flag came with Linux 5.19
        listener = libc.syscall(numbers["seccomp"], _SET_FILTER, flags, header)
    return checked(listener, "installing a seccomp filter")


def _decision(name: str) -> list[tuple[int, int, int, int]]:
    """Returns the instructions that decide whether the process stops at a system call of this name."""
    stop = (_RETURN, 0, 0, _NOTIFY)
    if name not in _CONDITIONS:
        return [stop]
    index, test, operand = _CONDITIONS[name]
    return [(_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * index), (test, 0, 1, operand), stop, (_RETURN, 0, 0, _ALLOW)]
