"""Joins the cluster at RAY_ADDRESS, or starts one on this machine."""

import logging
import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from tripup.errors import TripupError

_LOOPBACK = ("127.0.0.1:", "localhost:")
_OBJECT_STORE_BYTES = 200 << 20
_NOT_SHIPPED = [".git", ".tripup", ".venv*", "venv", ".env"]


def private_cluster_variables(folder: Path) -> dict[str, str]:
    """Returns the variables for a cluster that listens on loopback alone and talks to nobody. `folder` is its home."""
    folder.mkdir(parents=True, exist_ok=True)
    # Unless its home holds this file, Ray asks the clouds' metadata services where it runs, even with statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps it to loopback
    }


@contextmanager
def connected(root: Path, scratch: Path) -> Iterator[Any]:
    """Connects to the cluster for as long as the block runs, and gives the `ray` module."""
    address = os.environ.get("RAY_ADDRESS")
    saved_environment = dict(os.environ)
    if not address:
        os.environ.update(private_cluster_variables(scratch / "ray-home"))
    try:
        import ray
    except ImportError:
        raise TripupError("--executor ray needs Ray. Install tripup with its extra: pip install '.[ray]'") from None
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if not address:
            ray.init("local", include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES, **quiet)
        elif address.partition("://")[2].startswith(_LOOPBACK) or address.startswith(_LOOPBACK):
            ray.init(address, **quiet)
        else:  # its nodes may not have the agent's folder
            ray.init(address, runtime_env={"working_dir": str(root), "excludes": _NOT_SHIPPED}, **quiet)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise TripupError(f"cannot join the Ray cluster at {address or 'this machine'}: {error}") from None
    finally:
        os.environ.clear()
        os.environ.update(saved_environment)
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its own warnings, which would spoil `--json -`
            yield ray
    finally:
        ray.shutdown()
