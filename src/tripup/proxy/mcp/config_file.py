"""`--mcp-config FILE`: each run of the agent gets a copy in which every server leads to that run."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tripup.config.tables import read_text
from tripup.errors import TripupError
from tripup.protocols.loose_json import as_dict
from tripup.sandbox.hooks.tripup_seams.servers import COPIES, wrapped
from tripup.sandbox.process.interfaces import Launch
from tripup.store.recording.secret_rules import in_header
from tripup.store.recording.secrets import Secrets

VIA = "via"  # TRIPUP_URL/via/NAME/SCHEME/HOST/PATH stands for a server's URL, since a client may ignore proxies
_TABLES = ("mcpServers", "servers", "mcp_servers")
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_STRING_OR_EXTRA = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=(?:\s|//[^\n]*\n)*[}\]])', re.DOTALL)
_EXAMPLE = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'


def read_servers(path: Path) -> tuple[dict[str, Any], str]:
    """Returns the file's content, and the key of its servers. It allows comments and trailing commas, as editors do."""
    text = _STRING_OR_EXTRA.sub(lambda found: found[1] or "\n" * found[0].count("\n"), read_text(path))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " Use straight quotes." if re.search("[“”]", text) else ""
        raise TripupError(f"--mcp-config: {path} is not valid JSON: {error}.{hint}") from None
    key = next((key for key in _TABLES if isinstance(document, dict) and document.get(key)), "")
    if not key or not isinstance(document[key], dict):
        raise TripupError(f"--mcp-config: {path} names no server. Write it as {_EXAMPLE}")
    for name, server in document[key].items():
        problem = _problem(server)
        if problem:
            raise TripupError(f'--mcp-config: {path}, server "{name}": {problem}.')
    return document, key


def _problem(server: Any) -> str:
    """Says what is wrong with a server's entry, if anything is."""
    if not isinstance(server, dict) or not any(server.get(key) for key in ("command", *_URL_KEYS)):
        return 'it needs "command" or "url"'
    for key in ("command", *_URL_KEYS):
        if not isinstance(server.get(key) or "", str):
            return f'write "{key}" as one string'
    words = server.get("args") or []
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return 'write "args" as a list of strings'
    if not isinstance(server.get("env") or {}, dict):
        return 'write "env" as an object'
    return ""


def _rewritten(name: str, server: dict[str, Any], run: str) -> dict[str, Any]:
    """Returns a server's entry with its command or URL leading to the run at the URL `run`."""
    if server.get("command"):
        command, *words = wrapped([server["command"], *(server.get("args") or [])], name)
        return server | {"command": command, "args": words, "env": (server.get("env") or {}) | {"TRIPUP_URL": run}}
    found = {key: re.fullmatch(r"(https?)://([^/@?]+)(/.*)?", server.get(key) or "") for key in _URL_KEYS}
    prefix = f"{run}/{VIA}/{quote(name, safe='')}"
    return server | {key: f"{prefix}/{url[1]}/{url[2]}{url[3] or '/'}" for key, url in found.items() if url}


class ConfigFiles:
    """The files named by `--mcp-config`, read and checked once."""

    def __init__(self, paths: list[Path], scratch: Path, secrets: Secrets) -> None:
        self._files = {os.path.realpath(path): read_servers(path) for path in paths}
        self._scratch = scratch / "mcp"
        for document, key in self._files.values():
            for server in document[key].values():
                secrets.notice_variables({name: str(value) for name, value in (server.get("env") or {}).items()})
                secrets.notice_command([server.get("command") or "", *(server.get("args") or [])])
                secrets.notice_other_variables({key: server[key] for key in _URL_KEYS if server.get(key)})
                for name, value in as_dict(server.get("headers")).items():
                    secrets.notice_settings(in_header(name, str(value)))

    def given_to(self, launch: Launch) -> Launch:
        """Writes copies for one run, and returns the launch with a copy wherever it named one of the files."""
        if not self._files:
            return launch
        run = launch.env["TRIPUP_URL"]
        copies = {}
        for number, (path, (document, key)) in enumerate(self._files.items()):
            copy = self._scratch / f"{launch.ports[0]}-{number}" / os.path.basename(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            servers = {name: _rewritten(name, server, run) for name, server in document[key].items()}
            copy.write_text(json.dumps(document | {key: servers}, indent=2))
            copies[path] = str(copy)

        def redirected(word: str) -> str:
            flag = word[: word.find("=") + 1] if word.startswith("-") else ""
            path = os.path.realpath(os.path.join(launch.cwd, word.removeprefix(flag)))
            if path in copies:
                return flag + copies[path]
            return word

        environment = {name: redirected(value) for name, value in launch.env.items()}
        environment |= {COPIES: json.dumps(copies), "TRIPUP_MCP_CONFIG": next(iter(copies.values()))}
        return replace(launch, command=list(map(redirected, launch.command)), env=environment)
