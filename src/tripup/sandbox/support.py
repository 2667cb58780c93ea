"""Finds out which of the sandbox's mechanisms work on this machine, by trying each."""

import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tripup.core.changes import SandboxMode
from tripup.sandbox import kernel
from tripup.sandbox.hooks import fork_server, isolation
from tripup.sandbox.process.launcher import hook_command

_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROBE_TIMEOUT = 60  # seconds
_NOT_LINUX = "the sandbox needs Linux"


@dataclass(frozen=True)
class Support:
    """What the sandbox can do on this machine, as the reason why each mechanism does not work.

    An empty reason means that it does.
    """

    no_overlay: str
    no_interception: str
    layers: str = ""  # a folder whose file system can hold the changed files of an overlay

    @property
    def mode(self) -> SandboxMode:
        """The best mode that the working mechanisms allow."""
        return SandboxMode(
            files="portable" if self.no_overlay else "overlay",
            network="proxy-only" if self.no_interception else "intercepted",
        )


SWITCHED_OFF = Support("--sandbox is off", "--sandbox is off")


@functools.cache
def detect() -> Support:
    """Tries overlays and intercepted connections, once for the process, and returns which of them work."""
    if sys.platform != "linux" or os.uname().machine not in isolation.ARCHITECTURES:
        return Support(f"{_NOT_LINUX} on x86-64 or ARM64", f"{_NOT_LINUX} on x86-64 or ARM64")
    # The first is the usual place. In a container it is itself an overlay, which cannot hold another's files.
    first = tempfile.gettempdir()
    second = "/dev/shm"
    if not _probe(first, ["connect"]):
        return Support("", "", first)
    no_interception = _probe(None, ["connect"])
    no_overlay = _probe(first, [])
    if no_overlay and not _probe(second, []):
        return Support("", no_interception, second)
    return Support(no_overlay, no_interception, first)


def remedy(support: Support) -> str:
    """Returns advice on how to get the full sandbox."""
    if support.no_overlay.startswith(_NOT_LINUX):
        return "Run tripup in a Linux virtual machine or in CI."
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        return "AppArmor restricts user namespaces. Run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
    return (
        "It needs Linux 5.13 or later, with user namespaces allowed. Start a Docker container with "
        "--security-opt seccomp=unconfined --security-opt apparmor=unconfined."
    )


def _probe(layers: str | None, supervised: list[str]) -> str:
    """Enters a small sandbox in a new process, with an overlay if `layers` names a folder. Returns what went wrong."""
    try:
        with tempfile.TemporaryDirectory(prefix="tripup-", dir=layers) as folder:
            overlay = [os.path.join(folder, name) for name in ("lower", "upper", "work")]
            for path in overlay:
                os.mkdir(path)
            overlays = [overlay] if layers else []
            plan = {"overlays": overlays, "shared": [], "cwd": overlay[0], "supervised": supervised}
            try:
                return _enter(plan)
            finally:
                fork_server.remove_tree(overlay[2])
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)


def _enter(plan: dict[str, Any]) -> str:
    ours, theirs = socket.socketpair()
    command = hook_command("isolation", "probe", json.dumps(plan), str(theirs.fileno()))
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[theirs.fileno()]) as child, ours:
        theirs.close()
        ours.settimeout(_PROBE_TIMEOUT)
        report, descriptors, _, _ = socket.recv_fds(ours, 4096, 1)
        for descriptor in descriptors:
            os.close(descriptor)
        if not report.startswith(isolation.ENTERED):
            return report.decode(errors="replace") or "the process that tried it ended early"
        if plan["supervised"]:  # answering for a process takes the right to reach into it
            kernel.borrow_socket(child.pid, int(command[-1])).close()
    return ""
