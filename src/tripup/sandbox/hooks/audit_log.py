"""Records what the agent imports, writes, connects to and logs.

Each entry is a JSON list on a line of its own. It is written at once, in case the agent is killed.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import CodeType, FrameType
from typing import Any

from . import cache_warmup, call_sites, clock_client, imports
from .patching import Function, replace

LOOPBACK = ("127.0.0.1", "localhost", "::1", "::ffff:127.0.0.1")
_MOST_LOGGED = 2000  # records
_LONGEST_COMMAND = 2000  # characters
_LONGEST_NAME = 256  # characters
_SHELL_SIGNS = str.maketrans(dict.fromkeys("<>|&;=()'\"", " "))
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Audit events that change a file, with the argument indexes of each path and of the folder that it is relative to.
_CHANGES = {
    "os.rename": ((0, 2), (1, 3)),
    "os.remove": ((0, 1),),
    "os.link": ((1, 3),),
    "os.symlink": ((1, 2),),
}


def file_stamp(path: str) -> str:
    """Returns a text that differs once the file has changed. It is empty if there is no such file."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{found.st_size}:{found.st_mtime_ns}"


class AuditLogWriter:
    """Appends one process's entries to the audit log, which `sandbox/process/hook_setup.py` reads."""

    def __init__(self, path: str, folders: list[str], ports: list[int]) -> None:
        """Takes the log's path, and tripup's own folders and ports, whose use is not recorded."""
        self._path = path
        self._ignored = ("/dev/", "/proc/", *(os.path.join(folder, "") for folder in folders))
        self._ports = ports
        self._seen: set[tuple[object, ...]] = set()
        self._logged = 0
        self._hosts: dict[object, str] = {}  # the name last looked up, by port

    def start(self, notes_code: bool = False) -> None:
        """Starts to record, for the rest of the process's life. `notes_code` adds the agent's own files as they run."""
        self._write("python")
        imports.listeners.append(self._on_import)
        imports.after_import("logging", lambda logging: replace(logging.Handler, "format", self._on_format))
        imports.after_import("traceback", lambda traceback: replace(traceback, "print_exc", self._on_print_exc))
        handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "os.truncate": self._on_truncate,
            "sqlite3.connect": self._on_sqlite_connect,
            "socket.connect": self._on_connect,
            "socket.getaddrinfo": self._on_lookup,
            "os.putenv": self._on_putenv,
            "sys.excepthook": self._on_uncaught,
            "subprocess.Popen": lambda program, words, folder, _: self._on_command(words, folder),
            "os.system": lambda command: self._on_command([command], None),
        }
        if notes_code:
            handlers["exec"] = self._on_exec

        def audit(event: str, arguments: tuple[Any, ...]) -> None:  # hot: Python calls it for every id()
            if event in watched:
                with contextlib.suppress(Exception):  # an error here would become the agent's
                    if event in handlers:
                        handlers[event](*arguments)
                    for path, folder in _CHANGES.get(event, ()):
                        self._record_file(arguments[path], arguments[folder])

        watched = {*handlers, *_CHANGES}
        sys.addaudithook(audit)

    def add_lazy_work(self) -> None:
        """Records the work that libraries did on first use, so that a zygote can do it ahead of time."""
        with contextlib.suppress(Exception):
            for work in cache_warmup.work_done():
                self._write("lazy", *work)

    def _write(self, *entry: object) -> None:
        """Appends an entry, unless this process has written the same one before."""
        if entry not in self._seen:
            self._seen.add(entry)
            self.append(*entry)

    def append(self, *entry: object) -> None:
        """Appends an entry."""
        with contextlib.suppress(OSError):
            fd = os.open(self._path, os.O_WRONLY | os.O_APPEND)  # not kept: an agent may close every descriptor
            try:
                os.write(fd, json.dumps([os.getpid(), *entry]).encode() + b"\n")
            finally:
                os.close(fd)

    def _on_import(self, spec: ModuleSpec) -> None:
        if not spec.origin:
            return
        source = imports.source(spec.origin)
        if source != "own":
            self._write(source, spec.name)

    def _on_exec(self, code: CodeType) -> None:
        """Records the file of a module or a program that is about to run, however it was found."""
        file = code.co_filename
        if not file.startswith("<") and imports.source(file) == "own":
            self._write("code", os.path.abspath(file))

    def _on_format(self, format: Function, handler: Any, record: Any) -> Any:
        """Records output that is not the agent's word to its user: a library's log line, or a caught traceback."""
        text = format(handler, record)
        with contextlib.suppress(Exception):
            if handler.stream in (sys.stderr, sys.stdout):
                if imports.is_library_record(record.pathname, record.name):
                    self._record_logged(text)
                else:
                    self._record_logged(record.exc_text)
        return text

    def _on_print_exc(self, print_exc: Function, *arguments: Any, **keywords: Any) -> None:
        print_exc(*arguments, **keywords)
        self._record_logged(sys.modules["traceback"].format_exc().removesuffix("\n"))

    def _on_uncaught(self, hook: object, kind: type, error: BaseException, traceback: object) -> None:
        """Records the stack of an uncaught exception, and its message if that has several lines."""
        call_sites.note_crash(error)
        message = "\n".join([str(error), *getattr(error, "__notes__", ())])
        if hook is sys.__excepthook__ and "\n" in message:
            self._write("uncaught", message)

    def _record_logged(self, text: str | None) -> None:
        if text and self._logged < _MOST_LOGGED:
            self._logged += 1
            self._write("logged", self._logged, text)

    def _on_open(self, path: Any, mode: object, flags: int) -> None:
        if flags & _WRITING and path != self._path:
            self._record_file(path)

    def _on_truncate(self, path: Any, length: int) -> None:
        self._record_file(path)

    def _on_sqlite_connect(self, database: Any) -> None:
        name = os.fsdecode(database)
        if name.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            address = urlsplit(name)
            if "mode=ro" in address.query or "mode=memory" in address.query:
                return
            name = unquote(address.path)
        if name not in ("", ":memory:"):
            self._record_file(name)

    def _record_file(self, path: Any, folder: int | None = None) -> None:
        """Records that a file is being changed. `folder` is the descriptor that a relative path starts from."""
        if isinstance(path, int):
            return
        base = ""
        if folder is not None and folder >= 0:
            base = os.readlink(f"/proc/self/fd/{folder}")
        name = os.path.abspath(os.path.join(base, os.fsdecode(path)))
        if not name.startswith(self._ignored) and "/__pycache__/" not in name and not os.path.isdir(name):
            if ("file", name) not in self._seen:
                call_sites.note(f"file {name}")
            self._write("file", name)

    def _on_command(self, words: Any, folder: Any) -> None:
        """Records the files that a command names, with their stamps, since another program's writes raise no event."""
        command = " ".join(map(os.fsdecode, words))[:_LONGEST_COMMAND]
        call_sites.note(f"command {command}")
        for word in {*map(os.fsdecode, words), *command.translate(_SHELL_SIGNS).split()}:
            name = os.path.abspath(os.path.join(os.fsdecode(folder or ""), word))
            if len(word) < _LONGEST_NAME and not name.startswith(self._ignored) and not os.path.isdir(name):
                self._write("named", name, file_stamp(name))

    def _on_lookup(self, host: str | bytes, port: int | str, *_: object) -> None:
        self._hosts[int(port)] = os.fsdecode(host)

    def _on_connect(self, connection: Any, address: Any) -> None:
        if not isinstance(address, tuple):
            path = os.fsdecode(address)
            if not path.startswith(self._ignored):
                self._write("connection", f"unix:{path}")
        elif address[0] in LOOPBACK and address[1] in self._ports:
            clock_client.mark_as_internal(connection)
        else:
            host = self._hosts.get(address[1]) or str(address[0])
            if ":" in host:
                host = f"[{host}]"
            self._write("connection", f"{host}:{address[1]}")

    def _on_putenv(self, name: bytes, value: bytes) -> None:
        """Records a variable that the user's code sets while a module loads.

        A warm-up has to import each library under the variables that the user's code had set by then.
        """
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if frame and imports.source(frame.f_code.co_filename) == "own":
            self._write("variable", os.fsdecode(name), os.fsdecode(value))
