"""Notes what the agent imports, writes, connects to and logs: a JSON list a line, at once in case it is killed."""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any

from . import cache_warmup, clock_client, imports
from .patching import Function, replace

LOOPBACK = ("127.0.0.1", "localhost", "::1", "::ffff:127.0.0.1")
_MOST_LOGGED = 2000  # records
_LONGEST_COMMAND, _LONGEST_NAME = 2000, 256
_SHELL_SIGNS = str.maketrans(dict.fromkeys("<>|&;=()'\"", " "))
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Audit events that change a file, with the places of each path and of the folder that it is relative to.
_CHANGES = {
    "os.rename": ((0, 2), (1, 3)),
    "os.remove": ((0, 1),),
    "os.link": ((1, 3),),
    "os.symlink": ((1, 2),),
}


def file_mark(path: str) -> str:
    """Differs once a file has changed."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{found.st_size}:{found.st_mtime_ns}"


class AuditLogWriter:
    def __init__(self, path: str, folders: list[str], ports: list[int]) -> None:
        self._path = path
        self._ignored = ("/dev/", "/proc/", *(os.path.join(folder, "") for folder in folders))
        self._ports = ports
        self._seen: set[tuple[object, ...]] = set()
        self._logged = 0
        self._hosts: dict[object, str] = {}  # the name last looked up, by port

    def start(self) -> None:
        self._write("python")
        imports.listeners.append(self._imported)
        imports.after_import("logging", lambda logging: replace(logging.Handler, "format", self._formatted))
        imports.after_import("traceback", lambda traceback: replace(traceback, "print_exc", self._printed_exception))
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.truncate": self._truncated,
            "sqlite3.connect": self._opened_database,
            "socket.connect": self._connected,
            "socket.getaddrinfo": self._looked_up,
            "os.putenv": self._set_variable,
            "sys.excepthook": self._died,
            "subprocess.Popen": lambda program, words, folder, _: self._ran(words, folder),
            "os.system": lambda command: self._ran([command], None),
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:  # hot: Python calls it for every id()
            if event in watched:
                with contextlib.suppress(Exception):  # an error here would become the agent's
                    if event in handlers:
                        handlers[event](*arguments)
                    for path, folder in _CHANGES.get(event, ()):
                        self._changed(arguments[path], arguments[folder])

        watched = {*handlers, *_CHANGES}
        sys.addaudithook(audit)

    def add_lazy_work(self) -> None:
        with contextlib.suppress(Exception):
            for work in cache_warmup.work_done():
                self._write("lazy", *work)

    def _write(self, *note: object) -> None:
        if note in self._seen:
            return
        self._seen.add(note)
        with contextlib.suppress(OSError):
            fd = os.open(self._path, os.O_WRONLY | os.O_APPEND)  # not kept: an agent may close every descriptor
            try:
                os.write(fd, json.dumps([os.getpid(), *note]).encode() + b"\n")
            finally:
                os.close(fd)

    def _imported(self, spec: ModuleSpec) -> None:
        if spec.origin and (source := imports.source(spec.origin)) != "own":
            self._write(source, spec.name)

    def _formatted(self, format: Function, handler: Any, record: Any) -> Any:
        """What a library logs is not the agent's word to its user, and a traceback that is logged was caught."""
        text = format(handler, record)
        with contextlib.suppress(Exception):
            if handler.stream in (sys.stderr, sys.stdout):
                self._log(text if imports.is_librarys(record.pathname, record.name) else record.exc_text)
        return text

    def _printed_exception(self, print_exc: Function, *arguments: Any, **keywords: Any) -> None:
        print_exc(*arguments, **keywords)
        self._log(sys.modules["traceback"].format_exc().removesuffix("\n"))

    def _died(self, hook: object, kind: type, error: BaseException, traceback: object) -> None:
        message = "\n".join([str(error), *getattr(error, "__notes__", ())])
        if hook is sys.__excepthook__ and "\n" in message:
            self._write("uncaught", message)

    def _log(self, text: str | None) -> None:
        if text and self._logged < _MOST_LOGGED:
            self._logged += 1
            self._write("logged", self._logged, text)

    def _opened(self, path: Any, mode: object, flags: int) -> None:
        if flags & _WRITING and path != self._path:
            self._changed(path)

    def _truncated(self, path: Any, length: int) -> None:
        self._changed(path)

    def _opened_database(self, database: Any) -> None:
        name = os.fsdecode(database)
        if name.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            address = urlsplit(name)
            name = "" if "mode=ro" in address.query or "mode=memory" in address.query else unquote(address.path)
        if name not in ("", ":memory:"):
            self._changed(name)

    def _changed(self, path: Any, folder: int | None = None) -> None:
        if isinstance(path, int):
            return
        base = os.readlink(f"/proc/self/fd/{folder}") if folder is not None and folder >= 0 else ""
        name = os.path.abspath(os.path.join(base, os.fsdecode(path)))
        if not name.startswith(self._ignored) and "/__pycache__/" not in name and not os.path.isdir(name):
            self._write("file", name)

    def _ran(self, words: Any, folder: Any) -> None:
        """Another program's writes cannot be heard, so note the files that its command names, as they are now."""
        command = " ".join(map(os.fsdecode, words))[:_LONGEST_COMMAND]
        for word in {*map(os.fsdecode, words), *command.translate(_SHELL_SIGNS).split()}:
            name = os.path.abspath(os.path.join(os.fsdecode(folder or ""), word))
            if len(word) < _LONGEST_NAME and not name.startswith(self._ignored) and not os.path.isdir(name):
                self._write("named", name, file_mark(name))

    def _looked_up(self, host: str | bytes, port: int | str, *_: object) -> None:
        self._hosts[int(port)] = os.fsdecode(host)

    def _connected(self, connection: Any, address: Any) -> None:
        if not isinstance(address, tuple):
            if not (path := os.fsdecode(address)).startswith(self._ignored):
                self._write("connection", f"unix:{path}")
        elif address[0] in LOOPBACK and address[1] in self._ports:
            clock_client.leads_to_tripup(connection)
        else:
            host = self._hosts.get(address[1]) or str(address[0])
            self._write("connection", f"[{host}]:{address[1]}" if ":" in host else f"{host}:{address[1]}")

    def _set_variable(self, name: bytes, value: bytes) -> None:
        """A warm-up has to import each library under the variables that the user's code had set by then."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if frame and imports.source(frame.f_code.co_filename) == "own":
            self._write("variable", os.fsdecode(name), os.fsdecode(value))
