"""An interpreter that has imported the agent's libraries, and forks for each trial.

All this happens while Python is still starting. Each fork returns from `sitecustomize`, and the interpreter itself
runs the program, so that `__main__`, tracebacks, exit handlers and exit codes are those of a cold run.
"""

import atexit
import contextlib
import ctypes
import gc
import json
import os
import socket
import sys
from typing import Any

from .audit_log import LOOPBACK
from .cache_warmup import warm_caches
from .fork_server import ForkServer
from .isolation import Isolation
from .patching import Function, replace
from .preload import Preload, UnforkableError

_TORN_DOWN = ("__main__", "sys", "builtins", "sitecustomize", "threading")  # the interpreter looks these up


def serve(plan_file: str) -> None:
    """Imports the libraries that the plan names, and then forks on request. Returns only in a fork."""
    try:
        with open(plan_file, "rb") as file:
            plan = json.load(file)
        requests = socket.socket(socket.AF_UNIX)
        requests.connect(plan["address"])
        ports: dict[int, int] = {}  # the trial's port for each of the zygote's; filled in by each fork
        _redirect_ports(ports)
        isolation = Isolation()
        # A library may write as it loads, and those files must not reach the user's folders either.
        with isolation.files_only(plan["sandbox"]) if plan["sandbox"] else contextlib.nullcontext():
            preload = _warm_up(plan, requests)
        order, channel = ForkServer(requests, isolation).serve()
        os.close(channel)
        ports.update(zip(plan["ports"], order["ports"], strict=True))
        _prepare_fork(order, preload)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # to return would run the agent


def _warm_up(plan: dict[str, Any], requests: socket.socket) -> Preload:
    """Imports the libraries and tells tripup the outcome. Exits if a fork could not inherit one of them."""
    preload = Preload()
    modules: list[Any] = []
    names: list[str] = []
    atexit.register(_spare_from_teardown, names, modules)  # the first registered runs last
    gc.disable()
    try:
        preload.run(plan["steps"], plan["left_out"])
    except UnforkableError as error:
        requests.sendall(json.dumps({"package": error.args[0], "reason": error.args[1]}).encode() + b"\n")
        os._exit(0)
    warm_caches(plan["lazy_work"])
    names += [name for name in sys.modules if name not in _TORN_DOWN]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(modules))
    gc.freeze()  # a collection in a fork would copy every page that it walks
    _thaw(vars(sys.modules["__main__"]))  # or the program's globals would never be finalized
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    ready = {"arguments": sys.argv[1:], "variables": sorted(preload.variables_read)}
    requests.sendall(json.dumps(ready).encode() + b"\n")
    return preload


def _thaw(container: object) -> None:
    """Takes one object back out of those that `gc.freeze` has hidden from the collector."""
    if gc.is_tracked(container):
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(container))
        ctypes.pythonapi.PyObject_GC_Track(ctypes.py_object(container))


def _spare_from_teardown(names: list[str], kept: list[Any]) -> None:
    """Keeps the preloaded modules from being taken apart at exit.

    Python takes apart only the modules that it finds in `sys.modules`. The user's still go in the usual way.
    """
    kept += [sys.modules.pop(name, None) for name in names]


def _redirect_ports(ports: dict[int, int]) -> None:
    """Sends connections for the zygote's ports to the trial's. A library may have read the former at import."""

    def connect(real: Function, connection: socket.socket, address: Any) -> Any:
        if isinstance(address, tuple) and len(address) > 1 and address[0] in LOOPBACK and address[1] in ports:
            address = (address[0], ports[address[1]], *address[2:])
        return real(connection, address)

    for name in ("connect", "connect_ex"):
        replace(socket.socket, name, connect)


def _prepare_fork(order: dict[str, Any], preload: Preload) -> None:
    """Gives a new fork its trial's environment and arguments, and random numbers of its own."""
    for name, value in order["env"].items():  # only what differs, so that what `uv run` added stays
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    first_argument = len(sys.orig_argv) - len(sys.argv) + 1
    sys.orig_argv[first_argument:] = order["arguments"]
    sys.argv[1:] = order["arguments"]
    for generator in preload.generators:
        generator.seed()
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random:
        numpy_random.seed()
