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

# seccomp_unotify(2): its ioctl requests, and their flags.
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_DESCRIPTOR = 0x40182103
_AT_THIS_NUMBER = 1
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")

# The numbers of system calls, which are the same on each architecture.
_OPENAT2 = 437
_PIDFD_GETFD = 438
_PIDFD_OPEN = 434

AT_CWD = -100  # in place of a folder's descriptor: the working folder
_RESOLVE_IN_ROOT = 0x10
_PAGE = 4096  # bytes
_LONGEST_TEXT = 1 << 17  # bytes; the kernel's limit for one argument of a program
_POINTER = struct.Struct("P")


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

    def give(self, result: int) -> None:
        """Makes it return this result without being carried out."""
        self._answer(0, 0, result)

    def put_descriptor(self, ours: int, theirs: int) -> None:
        """Gives the caller one of tripup's open files under this number, and closes what it had there."""
        fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, struct.pack("QIIII", self.id, _AT_THIS_NUMBER, ours, theirs, 0))

    def _answer(self, error: int, flags: int, result: int = 0) -> None:
        with contextlib.suppress(OSError):  # the process has gone
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self.id, result, error, flags))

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
        return self._text(self.arguments[index])

    def words(self, index: int) -> list[str]:
        """Reads the list of texts that an argument points to, such as a command line."""
        words: list[str] = []
        while True:
            (address,) = _POINTER.unpack(self.memory(self.arguments[index] + len(words) * _POINTER.size, _POINTER.size))
            if not address:
                return words
            words.append(self._text(address))

    def absolute(self, path: str, folder: int = AT_CWD) -> str:
        """Returns a path that the caller gave as relative to a folder's descriptor, from the root."""
        if os.path.isabs(path):
            return path
        link = "cwd" if folder == AT_CWD else f"fd/{folder}"
        return os.path.join(os.readlink(f"/proc/{self.thread}/{link}"), path)

    def reach(self, path: str) -> str:
        """Returns a path by which tripup sees what the caller sees at this absolute one."""
        return f"/proc/{self.thread}/root{path}"

    def file(self, index: int) -> str:
        """Returns the path of the file whose descriptor is this argument."""
        return os.readlink(f"/proc/{self.thread}/fd/{self.integer(index)}")

    def _text(self, address: int) -> str:
        text = b""
        while b"\0" not in text and len(text) < _LONGEST_TEXT:
            start = address + len(text)
            text += self.memory(start, _PAGE - start % _PAGE)  # the next page may not exist
        return os.fsdecode(text.partition(b"\0")[0])

    @property
    def process(self) -> int:
        """The pid of the process that the calling thread belongs to."""
        return _status(self.thread, b"Tgid:")


def parent_of(process: int) -> int:
    """Returns the pid of a process's parent."""
    return _status(process, b"PPid:")


def _status(thread: int, field: bytes) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field))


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


def open_process(process: int) -> int:
    """Returns a descriptor that becomes readable when the process ends. The caller closes it."""
    return checked(libc.syscall(_PIDFD_OPEN, process, 0), "finding the agent's process")


def borrow(process: int, descriptor: int) -> int:
    """Returns a descriptor of the very file that the process holds under this number. The caller closes it."""
    handle = open_process(process)
    try:
        return checked(libc.syscall(_PIDFD_GETFD, handle, descriptor, 0), "reaching the agent's file")
    finally:
        os.close(handle)


def borrow_socket(process: int, descriptor: int) -> socket.socket:
    """Returns the very socket that the process holds under this number. The caller closes it."""
    borrowed = borrow(process, descriptor)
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
