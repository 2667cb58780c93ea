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
        {"seccomp": 317, "connect": 42, "listen": 50, "rename": 82, "renameat": 264, "renameat2": 316},
    ),
    "aarch64": (0xC00000B7, {"seccomp": 277, "connect": 203, "listen": 201, "renameat": 38, "renameat2": 276}),
}

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_READ_BOUND, _DROP_BOUND, _NO_NEW_PRIVILEGES = 23, 24, 38
_CAPABILITY_VERSION, _CAPABILITY_COUNT = 0x20080522, 64
_SET_FILTER, _NEW_LISTENER, _ONLY_FATAL_SIGNALS, _NO_SPECULATION_PENALTY = 1, 8, 32, 4
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000

ENTERED = b"!"  # what a process says once it is inside; anything else is the reason why it is not

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, action: str) -> int:
    """Raises the `errno` of a C call that failed, with `action` as the error's file name."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), action)
    return result


class Isolation:
    """Made before the process has changed namespace, so that it can give the agent the privileges that it had."""

    def __init__(self) -> None:
        self._header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
        self._capabilities = ctypes.create_string_buffer(24)
        libc.capget(self._header, self._capabilities)
        self._withheld = [number for number in range(_CAPABILITY_COUNT) if _prctl(_READ_BOUND, number) == 0]

    def enter(self, plan: dict[str, Any], line: socket.socket) -> None:
        """Enters for good, and sends tripup the descriptor that answers for the filter. Exits if it cannot enter."""
        try:
            if plan["overlays"]:
                _new_mount_namespace()
                _mount(plan)
                self._give_up_privileges()
            listeners = [_install_filter(plan["supervised"])] if plan["supervised"] else []
        except OSError as error:
            line.sendall(f"{error.filename}: {error.strerror}".encode(errors="replace"))
            os._exit(126)
        socket.send_fds(line, [ENTERED], listeners)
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


def try_out(plan: str, line: str) -> None:
    """Enters a sandbox, and waits there until tripup hangs up."""
    connection = socket.socket(fileno=int(line))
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
    """Makes one in which the process keeps its user and group, and may mount."""
    user, group = os.geteuid(), os.getegid()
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
    wait, go = os.pipe()
    if (helper := os.fork()) == 0:
        with contextlib.suppress(OSError):
            os.close(go)
            os.read(wait, 1)
            for name in ("uid_map", "gid_map"):
                ranges = [line.split() for line in _read(f"/proc/self/{name}").splitlines()]
                _write(f"/proc/{parent}/{name}", "".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        os._exit(0)
    try:
        yield
    finally:
        os.close(wait)
        os.close(go)
        os.waitpid(helper, 0)


def _read(path: str) -> str:
    with open(path, "rb", 0) as file:
        return file.read().decode()


def _write(path: str, text: str) -> None:
    with open(path, "wb", 0) as file:
        file.write(text.encode())


def _mount(plan: dict[str, Any]) -> None:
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
    attributes = struct.pack("QQQQ", add, remove, 0, 0)
    size = ctypes.c_size_t(len(attributes))
    checked(libc.syscall(_MOUNT_SETATTR, _AT_CWD, os.fsencode(folder), flags, attributes, size), f"protecting {folder}")


def _install_filter(names: list[str]) -> int:
    """Stops the process at these system calls. Returns the descriptor that answers for them."""
    architecture, numbers = ARCHITECTURES[os.uname().machine]
    calls = [numbers[name] for name in names if name in numbers]
    program = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, len(calls) + 1, architecture), (_LOAD, 0, 0, 0)]
    program += [(_JUMP_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)]
    program += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    checked(_prctl(_NO_NEW_PRIVILEGES, 1), "giving up new privileges")
    flags = _NEW_LISTENER | _NO_SPECULATION_PENALTY
    listener = libc.syscall(numbers["seccomp"], _SET_FILTER, flags | _ONLY_FATAL_SIGNALS, described)
    if listener < 0 and ctypes.get_errno() == errno.EINVAL:  # that flag came with Linux 5.19
        listener = libc.syscall(numbers["seccomp"], _SET_FILTER, flags, described)
    return checked(listener, "installing a seccomp filter")
