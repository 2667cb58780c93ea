import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class McpShop:
    """The shop's server, and what it really did."""

    def __init__(self, folder):
        self._folder = folder
        self.command = [sys.executable, str(HERE / "programs" / "shop_server.py"), str(folder)]

    def events(self, kind):
        return [event for event in map(json.loads, (self._folder / "events").open()) if event[0] == kind]


@pytest.fixture
def program():
    """The command that runs one of tests/proxy/mcp/programs."""

    def command(name, *words):
        return [sys.executable if name.endswith(".py") else "node", str(HERE / "programs" / name), *words]

    return command


@pytest.fixture
def reference():
    """The command of an official server from npm."""

    def command(name):
        path = HERE / "node_modules" / ".bin" / f"mcp-server-{name}"
        if not path.exists():
            pytest.skip("run `npm install --no-package-lock --prefix tests/proxy/mcp`")
        return str(path)

    return command


@pytest.fixture
def stdio_shop(project, tmp_path):
    shop = McpShop(tmp_path)
    project.env["SERVER"] = json.dumps(shop.command)
    return shop


@pytest.fixture
def http_shop(project, tmp_path):
    shop = McpShop(tmp_path)
    with subprocess.Popen([*shop.command, "http"], stdout=subprocess.PIPE, text=True) as shop.process:
        project.env["SERVER"] = f"http://127.0.0.1:{int(shop.process.stdout.readline())}/mcp"
        yield shop
        shop.process.kill()
