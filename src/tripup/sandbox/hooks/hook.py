"""Sets up tripup's hooks in a Python agent, before its first line runs.

TRIPUP_HOOK holds the settings as JSON: see `sandbox/process/hook_setup.py`.
"""

import atexit
import json
import os
import sys
from collections.abc import Callable
from importlib import machinery, util
from typing import Any

from . import audit_log, call_sites, clock_client, imports, rerouting

_FOLDER = os.path.dirname(__file__)


def start(run_users_sitecustomize: Callable[[], None]) -> None:
    """Installs every hook, and then runs the `sitecustomize` module that tripup's own hides, if there is one."""
    settings = json.loads(os.environ["TRIPUP_HOOK"])
    imports.watch()
    rerouting.install()
    call_sites.install()
    if settings["fast"]:
        _speed_up(settings)
    seams = _load_seams()
    plan_file = os.environ.pop("TRIPUP_ZYGOTE", None)
    if plan_file:
        from . import zygote

        zygote.serve(plan_file)  # returns only in a fork, which the interpreter then runs as it would any program
        settings = json.loads(os.environ["TRIPUP_HOOK"])
    rerouting.join(settings["ports"])
    if "clock" in settings:
        clock_client.join(settings["clock"], settings["line"])
    # Taken out, or each process that the agent starts would draw the same numbers.
    seed = os.environ.pop("TRIPUP_RANDOM_SEED", None)
    if seed:
        import random

        random.seed(int(seed))
    own_folders = [settings["scratch"], settings["private"]]
    writer = audit_log.AuditLogWriter(settings["notes"], own_folders, settings["ports"])
    writer.start(notes_code=settings.get("code", False))
    if "TRIPUP_REFUSE_CONNECTIONS" in os.environ:
        from . import refusing

        refusing.install(settings["ports"], own_folders)
    call_sites.join(writer.append)
    if not settings["fast"]:
        atexit.register(writer.add_lazy_work)
    if seams:
        seams.install()
    run_users_sitecustomize()


def _speed_up(settings: dict[str, Any]) -> None:
    """Installs the hooks of a fast run: split CA bundles and, on Linux, the virtual clock."""
    from . import certificates

    certificates.install(settings["private"])
    if sys.platform == "linux":
        from . import patch_socket_waits, patch_time, patch_waits

        patch_time.install()
        patch_waits.install()
        patch_socket_waits.install()


def _load_seams() -> Any:
    """Imports `tripup_seams` as a top-level package. Returns None if it is not there."""
    spec = machinery.PathFinder.find_spec("tripup_seams", [_FOLDER, os.path.join(_FOLDER, "startup")])
    if not spec or not spec.loader:
        return None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
