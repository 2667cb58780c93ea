"""Keeps keys, tokens and cookies out of everything that tripup stores or prints."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from tripup.core.neutral import RawResponse
from tripup.core.values import field_name, leaves
from tripup.store.recording import secret_rules as rules
from tripup.store.recording.secret_forms import HIDDEN, Finder, encoded
from tripup.store.recording.secret_rules import SHORTEST, Found, is_secret_header
from tripup.store.recording.secret_streams import hide_stream

__all__ = ["HIDDEN", "REFERENCE", "Secrets", "is_secret_header"]

REFERENCE = re.compile(r"\$\{secret:([^}]+)\}")  # stands for a secret in stored settings, and names its variable
_OWN_PREFIX = "TRIPUP_SECRET_"  # of the variable for a secret that the user gave in none
_MOST_SEEN_HEADERS = 10_000
_SHORTEST_LINE = 20  # of a secret of several lines


class Secrets:
    """Learns secret values from settings and from traffic, and hides them in text."""

    def __init__(self, environment: Mapping[str, str] = {}, most: int | None = None) -> None:
        """With `most`, forgets the older secrets of traffic, for a proxy that meets new ones for months."""
        self._most = most
        self._environment = dict(environment)
        self._known: set[str] = set()
        self.values: list[str] = []  # in the order learnt
        self._finder = Finder(on_found=self._note_use)
        self._left_out_of_ids: set[str] = set()
        self._seen_headers: set[str] = set()
        self._variables: dict[str, str] = {}  # those whose whole value is a secret
        self._own_variables: dict[str, str] = {}  # tripup's names for the other secrets of the settings
        self.variables_used: set[str] = set()  # those whose value was seen in a run
        self._notice_variables(environment, is_environment=True)
        self._lasting = len(self.values)  # how many are never forgotten

    def notice_variables(self, environment: Mapping[str, str]) -> None:
        """Learns the values of variables that are named like secrets, and the passwords and keys inside others."""
        self._notice_variables(environment, is_environment=False)

    def notice_other_variables(self, environment: Mapping[str, str]) -> None:
        """Does as `notice_variables`, for variables that must have no bearing on a scenario's id."""
        for name, value in environment.items():
            self.notice_settings([Found(name, rules.fixed_in_variable(name, value)), *rules.in_variable(name, value)])

    def _notice_variables(self, environment: Mapping[str, str], is_environment: bool) -> None:
        for name, value in environment.items():
            if name.startswith(_OWN_PREFIX):
                self._keep(value)
                continue
            fixed = rules.fixed_in_variable(name, value)
            self._leave_out_of_ids(fixed)
            found = [Found(name, fixed), *rules.in_variable(name, value)]
            if rules.is_fixed_variable(name, value) or rules.is_secret_setting(name, value):
                self._variables[name] = value
            if is_environment:
                self._learn(found)
            else:
                self.notice_settings(found)

    def notice_command(self, command: str | Sequence[str]) -> None:
        """Learns the secrets in a command: a line for the shell, or its words."""
        self.notice_settings(rules.in_script(command) if isinstance(command, str) else rules.in_command(command))

    def notice_settings(self, found: Iterable[Found]) -> None:
        """Learns secrets that were found in settings, and names a variable for each, by which it can be restored."""
        for name, value in found:
            if len(value) >= SHORTEST:
                self._keep(value)
                self._variable_for(value, name)

    def add(self, value: str) -> None:
        """Learns a secret that the fixed rules found in traffic, and notes which variables it came from."""
        self._note_use(value)
        self._leave_out_of_ids(value)
        self._keep(value)

    def notice_value(self, value: str) -> None:
        """Learns a secret that was found in some other way."""
        self._keep(value)

    def _learn(self, found: Iterable[Found]) -> None:
        for _, value in found:
            self._keep(value)

    def _note_use(self, value: str) -> None:
        self.variables_used.update(name for name, held in self._variables.items() if held in value)

    def _leave_out_of_ids(self, value: str) -> None:
        if len(value) >= SHORTEST and self._most is None:
            self._left_out_of_ids.update((value, quote(value, safe="", errors="replace")))

    def _keep(self, value: str) -> None:
        if len(value) < SHORTEST or value == HIDDEN or value in self._known:
            return
        self._known.add(value)
        self.values.append(value)
        self._finder.add(value)
        for line in value.splitlines():  # a file's changes are compared line by line
            if len(line) >= _SHORTEST_LINE and not line.startswith("-----"):
                self._keep(line.strip())

    def _forget_the_oldest(self) -> None:
        if self._most and len(self.values) > self._lasting + 2 * self._most:
            self.values = self.values[: self._lasting] + self.values[-self._most :]
            self._known = set(self.values)
            self._finder = Finder(self.values, self._note_use)

    def notice_headers(self, headers: Mapping[str, str]) -> None:
        """Learns the secrets in headers such as `Authorization` and `Cookie`."""
        self._forget_the_oldest()
        for name, value in headers.items():
            if rules.may_hold_secret(name) and f"{name}:{value}" not in self._seen_headers:
                self._notice_header(name, value)

    def _notice_header(self, name: str, value: str) -> None:
        if len(self._seen_headers) < _MOST_SEEN_HEADERS and self._most is None:
            self._seen_headers.add(f"{name}:{value}")
        for secret in rules.fixed_in_header(name, value):
            self.add(secret)
        for _, secret in rules.in_header(name, value):
            self._note_use(secret)
            self._keep(secret)

    def notice_query(self, name: str, value: str) -> None:
        """Learns the value of a query parameter, if it is a secret."""
        if rules.is_fixed_parameter(name, value) and not rules.is_ordinary_word(value):
            self.add(value)

    def notice_json(self, body: bytes) -> None:
        """Learns the secrets in a body, which need not be JSON: named values, and keys of well-known shapes."""
        for name, value in rules.in_text(body):
            if rules.is_fixed_field(name):
                self.add(value)
            else:
                self._keep(value)

    def notice_tokens(self, data: Any) -> None:
        """Learns the secrets of a token exchange, in which every token-like field is one."""
        for path, value in leaves(data):
            name = field_name(path)
            if isinstance(value, str) and (rules.is_fixed_field(name) or name.lower() in ("token", "jwt", "code")):
                self.add(value)
        self._notice_fields("", data)

    def _notice_fields(self, name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, child in value.items():
                self._notice_fields(key, child)
        elif isinstance(value, list):
            for child in value:
                self._notice_fields(name, child)
        elif isinstance(value, str) and len(value) >= SHORTEST:
            self._learn(rules.in_field(name, value))

    def hide(self, text: str) -> str:
        """Returns the text with each known secret replaced by `[secret]`."""
        if len(text) < SHORTEST or not self.values:
            return text
        data = encoded(text)
        hidden = self._finder.hide(data)
        return text if hidden is data else hidden.decode(errors="surrogatepass")

    def hide_bytes(self, data: bytes) -> bytes:
        """Returns the bytes with each known secret replaced by `[secret]`."""
        return self._finder.hide(data)

    def hide_in(self, value: Any) -> Any:
        """Returns a JSON value with the secrets hidden in all of its keys and strings."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.hide_in(child) for child in value]
        if isinstance(value, str):
            return self.hide(value)
        return value

    def hide_arguments(self, arguments: Any) -> Any:
        """Learns the fields among a call's arguments that are named like secrets, and returns `hide_in(arguments)`."""
        self._notice_fields("", arguments)
        return self.hide_in(arguments)

    def hide_output(self, text: str) -> str:
        """Returns what an agent printed or wrote without the known secrets, and without any that it shows itself.

        Those are not learnt: a replay would meet them only after the requests that had to match.
        """
        return self.hide_lines([text])[0]

    def hide_lines(self, lines: list[str]) -> list[str]:
        """Does as `hide_output` for the lines of a file, or for rows, and returns as many."""
        text = "\n".join(lines)
        shown = Secrets()
        shown.notice_json(encoded(text))
        if not shown.values and self.hide(text) is text:
            return lines
        return [shown.hide(self.hide(line)) for line in lines]

    def hide_response(self, response: RawResponse) -> RawResponse:
        """Returns the response with the secrets in its body hidden. A body that had any becomes a single chunk."""
        if not self.values:
            return response
        body = response.body
        hidden = hide_stream(response, self._finder) if response.streamed else self.hide_bytes(body)
        if hidden == body:
            return response
        return replace(response, chunks=(hidden,))

    def hide_for_id(self, text: str) -> str:
        """Returns a command's word as a scenario's id is made from it, which is by rules that never change."""
        for value in sorted(self._left_out_of_ids, key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        return text

    def as_variables(self, text: str) -> str:
        """Returns the text with `${NAME}` in place of each variable's secret, and other secrets hidden."""
        for name, value in self._variables.items():
            if len(value) >= SHORTEST:
                text = text.replace(value, f"${{{name}}}")
        return self.hide(text)

    def from_variables(self, text: str) -> str:
        """Returns the text with each `${NAME}` that `as_variables` wrote replaced by the variable's value."""
        for name, value in self._variables.items():
            text = text.replace(f"${{{name}}}", value)
        return text

    def as_references(self, text: str) -> str:
        """Returns a setting with `${secret:NAME}` in place of each secret, so that it can be stored and restored."""
        if self.hide(text) == text:
            return text
        for name, value in self._environment.items():
            if value == text:  # such as a URL with a password in it
                return f"${{secret:{name}}}"

        def reference(secret: bytes) -> bytes:
            return encoded(f"${{secret:{self._variable_for(secret.decode(errors='surrogatepass'))}}}")

        return self._finder.replace(encoded(text), reference).decode(errors="surrogatepass")

    def from_references(self, text: str) -> str:
        """Returns the text with each `${secret:NAME}` filled in. One whose variable is not set stays as it is."""
        return REFERENCE.sub(
            lambda found: self._environment.get(found[1]) or self._own_variables.get(found[1], found[0]), text
        )

    def _variable_for(self, value: str, label: str = "") -> str:
        """Returns the name of a variable that holds the value. If there is none, it makes one up from the label."""
        for variables in (self._environment, self._own_variables):
            for name, held in variables.items():
                if held == value:
                    return name
        stem = _OWN_PREFIX + (re.sub(r"[^A-Z0-9]+", "_", label.upper()).strip("_") or "VALUE")
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        name = next(name for name in names if name not in self._own_variables)
        self._own_variables[name] = value
        return name
