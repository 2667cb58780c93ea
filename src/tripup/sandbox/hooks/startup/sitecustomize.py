"""Starts tripup's hooks. Python runs this at start-up, since tripup puts its folder first on PYTHONPATH.

An agent may start any Python, so this file keeps to syntax that every version reads.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load_hook():  # type: ignore[no-untyped-def]
    """Imports the folder above this one as the package `_tripup`, and returns its `hook` module."""
    from importlib import import_module, util

    package = os.path.join(os.path.dirname(_HERE), "__init__.py")
    spec = util.spec_from_file_location("_tripup", package)
    assert spec
    sys.modules["_tripup"] = util.module_from_spec(spec)
    return import_module("_tripup.hook")


def _run_users_sitecustomize():  # type: ignore[no-untyped-def]
    """Imports the next `sitecustomize` on the path, if there is one."""
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if "TRIPUP_HOOK" in os.environ and sys.version_info[:2] >= (3, 10):
    _load_hook().start(_run_users_sitecustomize)  # type: ignore[no-untyped-call]
elif "TRIPUP_ZYGOTE" in os.environ:
    os._exit(1)  # a warm-up must never go on to run the agent
else:
    _run_users_sitecustomize()  # type: ignore[no-untyped-call]
