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

_HERE = ("127.0.0.1:", "localhost:")
_NOT_SHIPPED = [".git", ".tripup", ".venv*", "venv", ".env"]


def private_cluster_variables(folder: Path) -> dict[str, str]:
    """For a cluster that listens on loopback alone, and talks to nobody."""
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
    """Gives the `ray` module."""
    address, before = os.environ.get("RAY_ADDRESS"), dict(os.environ)
    os.environ.update({} if address else private_cluster_variables(scratch / "ray-home"))
    try:
        import ray
    except ImportError:
        raise TripupError("--executor ray needs Ray. Install tripup with its extra: pip install '.[ray]'") from None
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if not address:
            ray.init("local", include_dashboard=False, object_store_memory=200 << 20, **quiet)
        elif address.partition("://")[2].startswith(_HERE) or address.startswith(_HERE):
            ray.init(address, **quiet)
        else:  # its nodes may not have the agent's folder
            ray.init(address, runtime_env={"working_dir": str(root), "excludes": _NOT_SHIPPED}, **quiet)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise TripupError(f"cannot join the Ray cluster at {address or 'this machine'}: {error}") from None
    finally:
        os.environ.clear()
        os.environ.update(before)
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its own warnings, which would spoil `--json -`
            yield ray
    finally:
        ray.shutdown()
