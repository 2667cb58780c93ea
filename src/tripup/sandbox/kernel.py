"""The Linux calls with which tripup answers for a process that its seccomp filter has stopped."""

import contextlib
import ctypes
import fcntl
import os
import select
import socket
import struct
from dataclasses import dataclass

from tripup.sandbox.hooks.isolation import ARCHITECTURES, checked, libc

# seccomp_unotify(2): two ioctl requests, and the flag that lets a call go ahead.
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")

# The numbers of system calls, which are the same on each architecture.
_OPENAT2 = 437
_PIDFD_GETFD = 438
_PIDFD_OPEN = 434

_RESOLVE_IN_ROOT = 0x10
_PAGE = 4096  # bytes
_LONGEST_PATH = 4096  # bytes


@dataclass(frozen=True)
class SystemCall:
    """A system call at which one of the agent's threads has stopped, to wait for tripup's answer."""

    listener: int  # the descriptor on which to answer
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]

    def proceed(self) -> None:
        """Lets the kernel carry it out."""
        self._answer(0, _CONTINUE)

    def finish(self, error: int = 0) -> None:
        """Makes it return without being carried out: with success, or with this errno."""
        self._answer(-error, 0)

    def _answer(self, error: int, flags: int) -> None:
        with contextlib.suppress(OSError):  # the process has gone
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self.id, 0, error, flags))

    def integer(self, index: int) -> int:
        """Returns an argument as a C int."""
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, address: int, size: int) -> bytes:
        """Reads up to `size` bytes of the caller's memory."""
        buffer = ctypes.create_string_buffer(size)
        local = struct.pack("PN", ctypes.addressof(buffer), size)
        remote = struct.pack("PN", address, size)
        one = ctypes.c_ulong(1)
        zero = ctypes.c_ulong(0)
        count = checked(libc.process_vm_readv(self.thread, local, one, remote, one, zero), "reading the agent's memory")
        return buffer.raw[:count]

    def path(self, index: int) -> str:
        """Reads the path that an argument points to."""
        address = self.arguments[index]
        text = b""
        while b"\0" not in text and len(text) < _LONGEST_PATH:
            start = address + len(text)
            text += self.memory(start, _PAGE - start % _PAGE)  # the next page may not exist
        return os.fsdecode(text.partition(b"\0")[0])

    @property
    def process(self) -> int:
        """The pid of the process that the calling thread belongs to."""
        with open(f"/proc/{self.thread}/status", "rb") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:"))


def receive(listener: int) -> SystemCall | None:
    """Returns the next call that waits, or None. Raises EOFError once every process under the filter has ended."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    events = sum(event for _, event in poll.poll(0))
    if not events & select.POLLIN:
        if events & select.POLLHUP:
            raise EOFError
        return None
    notification = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, notification)
    except OSError:  # a signal took the call back
        return None
    key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
    _, numbers = ARCHITECTURES[os.uname().machine]
    name = next(name for name, known in numbers.items() if known == number)
    return SystemCall(listener, key, thread, name, tuple(arguments))


def borrow_socket(process: int, descriptor: int) -> socket.socket:
    """Returns the very socket that the process holds under this number. The caller closes it."""
    handle = checked(libc.syscall(_PIDFD_OPEN, process, 0), "finding the agent's process")
    try:
        borrowed = checked(libc.syscall(_PIDFD_GETFD, handle, descriptor, 0), "reaching the agent's socket")
    finally:
        os.close(handle)
    try:
        return socket.socket(fileno=borrowed)
    except OSError:
        os.close(borrowed)
        raise


def open_folder_as(thread: int, path: str) -> int:
    """Opens a folder as this thread sees it. No link can lead out of its view."""
    root = os.open(f"/proc/{thread}/root", os.O_PATH)
    how = struct.pack("QQQ", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    try:
        return checked(libc.syscall(_OPENAT2, root, os.fsencode(path), how, ctypes.c_size_t(len(how))), path)
    finally:
        os.close(root)
