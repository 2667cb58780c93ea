"""Reads and writes fault specs: `NAME,key=value,...` on the command line, or a `[[fault]]` table."""

import contextlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from tripup.core.targets import KINDS, LOCAL_KINDS
from tripup.core.values import canonical, json_or_text
from tripup.core.verdicts import Outcome
from tripup.errors import TripupError, did_you_mean
from tripup.faults.base import FAULTS, SHARED_KEYS, Fault

# What ends a name or a value. Any other comma or plus belongs to the value.
_END = re.compile(r",\s*(?P<key>[\w-]+)\s*=(?:\s+(?=[\"{\[]))?|\s\+\s+(?=[a-z][\w-]*(?:\s*,|\s+\+\s|\Z))|\Z")
_SHARE = re.compile(r"(\d+(?:\.\d+)?)%")


class FaultSpec(Struct, frozen=True, omit_defaults=True):
    """A fault as the user or the planner asks for it: its name, where and how often it fires, and its options."""

    name: str
    on: str | None = None  # the target; None: any that the fault can hit
    at: int | str | None = None  # a number, "last" or "73%"
    times: int | None = 1  # None: forever
    options: dict[str, Any] = {}  # only those that the user set
    agent: str | None = None  # only this agent's calls count
    expect: tuple[Outcome, ...] = ()  # the outcomes that the user expects of the trial
    optional: bool = False  # where the baseline has no call for it, it is left out

    @property
    def fault(self) -> Fault:
        return FAULTS[self.name]

    @property
    def settings(self) -> dict[str, Any]:
        """All the fault's options: its defaults, overridden by those that the user set."""
        return {**self.fault.options, **self.options}

    def call_number(self, calls: int) -> int:
        """Returns `at` as a call's number from 1, given how many calls the target has."""
        if isinstance(self.at, int):
            return self.at
        if self.at == "last":
            return max(1, calls)
        share = _SHARE.fullmatch(self.at or "")
        if not share:
            return 1
        position = round(float(share[1]) * calls / 100, 9)  # so that a float's error is not rounded up to a call
        return max(1, math.ceil(position))

    def __str__(self) -> str:
        keys: dict[str, Any] = {"on": self.on, "at": self.at, "agent": self.agent}
        if self.times != self.fault.times:
            keys["times"] = self.times or "forever"
        pairs = [(key, value) for key, value in keys.items() if value is not None] + list(self.options.items())
        return ",".join([self.name, *(f"{key}={self._format_value(key, value)}" for key, value in pairs)])

    def _format_value(self, key: str, value: Any) -> str:
        """Writes a value as JSON, unless it is a text that would be read back as it is."""
        if not isinstance(value, str) or value != value.strip() or value.startswith('"'):
            return canonical(value)
        read_back, _ = _value_at(f"{value} + a", 0)  # as if another fault followed it
        if read_back == value and _parse_value(self.fault, key, value) == value:
            return value
        return canonical(value)


Case = tuple[FaultSpec, ...]  # the faults of one trial


def format_case(case: Case) -> str:
    """Writes a case in the form that `--fault` takes."""
    return " + ".join(map(str, case))


def parse_case(text: str, where: str = "--fault") -> Case:
    """Parses one fault spec, or several joined by " + ". `where` names their source in error messages."""
    text = text.strip()
    start = 0
    specs: list[FaultSpec] = []
    while start < len(text) or not specs:
        name, end = _value_at(text, start)
        if re.search("[,=]", name) or not name:
            raise TripupError(f'{where}: cannot read "{text}". Write NAME,key=value, such as rate-limit,on=model,at=2')
        table: dict[str, Any] = {}
        while end["key"]:
            key = end["key"].replace("-", "_")
            if key in table or key == "name":
                raise TripupError(
                    f'{where}: "{text}" gives `{key}` twice. Leave one out, or join two faults with " + ".'
                )
            value, end = _value_at(text, end.end())
            table[key] = _parse_value(FAULTS.get(name), key, value)
        specs.append(from_table({"name": name, **table}, where))
        start = end.end()
    return tuple(specs)


def _value_at(text: str, start: int) -> tuple[str, re.Match[str]]:
    """Returns the value that starts at an index, and the match that ends it. A JSON value may hold anything."""
    search_from = start
    if text.startswith(('"', "{", "["), start):
        with contextlib.suppress(ValueError, RecursionError):
            search_from = json.JSONDecoder().raw_decode(text, start)[1]
    end = _END.search(text, search_from)
    assert end
    return text[start : end.start()].strip(), end


def _parse_value(fault: Fault | None, key: str, value: str) -> Any:
    """Reads a value from the command line as JSON, unless the key takes text and the value is not in quotes."""
    takes_text = not fault or isinstance(fault.options.get(key, ""), str)
    if takes_text and not value.startswith('"'):
        return value
    return json_or_text(value)


def from_table(table: Mapping[str, Any], where: str) -> FaultSpec:
    """Checks a table of keys and returns its spec. `where` names the table in error messages."""
    keys = {key.replace("-", "_"): value for key, value in table.items()}
    name = keys.pop("name", None)
    if not isinstance(name, str):
        raise TripupError(f'{where}: `name` is missing. Add a line such as name = "rate-limit".')
    if name not in FAULTS:
        raise TripupError(f'{where}: there is no fault named "{name}". {did_you_mean(name, FAULTS)}')
    fault = FAULTS[name]
    for key in keys:
        if key not in SHARED_KEYS and key not in fault.options:
            known = [*SHARED_KEYS, *fault.options]
            raise TripupError(f'{where}: {name} has no key "{key}". {did_you_mean(key, known)}')
    options = {key: _parse_option(fault, key, keys[key], where) for key in fault.options if key in keys}
    try:
        if fault.vet:
            fault.vet(options)
    except ValueError as error:
        raise TripupError(f"{where}: {name}: {error}.") from None
    return FaultSpec(
        name,
        on=check_target(keys["on"], where) if "on" in keys else None,
        at=_parse_at(keys["at"], where) if "at" in keys else None,
        times=_parse_times(keys["times"], where) if "times" in keys else fault.times,
        options=options,
        agent=str(keys["agent"]) if "agent" in keys else None,
        expect=parse_outcomes(keys.get("expect", ()), where),
        optional=_parse_optional(keys.get("optional", False), where),
    )


def check_target(target: Any, where: str) -> str:
    """Returns a target as a string. Raises TripupError if it is of no known kind."""
    kind = str(target).partition(":")[0]
    kinds = (*KINDS, *LOCAL_KINDS)
    if kind not in kinds and "*" not in kind:
        raise TripupError(
            f'{where}: "{target}" is not a target. {did_you_mean(kind, kinds)} '
            "Targets look like model, http:POST /refunds, tool:NAME, mcp:SERVER or command:NAME."
        )
    return str(target)


def parse_outcomes(value: Any, where: str) -> tuple[Outcome, ...]:
    """Parses outcomes from a list of names, or from names joined by "|"."""
    words = [str(word) for word in value] if isinstance(value, list | tuple) else str(value).split("|")
    known = [outcome.value for outcome in Outcome]
    for word in words:
        if word not in known:
            raise TripupError(f'{where}: there is no outcome named "{word}". {did_you_mean(word, known)}')
    return tuple(map(Outcome, words))


def _parse_optional(value: Any, where: str) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise TripupError(f'{where}: `optional` is true or false, not "{value}".')
    return str(value).lower() == "true"


def _positive_int(value: Any) -> int | None:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", str(value)):
        return None
    return int(value)


def _parse_at(value: Any, where: str) -> int | str:
    number = _positive_int(value)
    if number:
        return number
    share = _SHARE.fullmatch(str(value))
    if value == "last" or (share and 0 < float(share[1]) <= 100):
        return str(value)
    raise TripupError(f'{where}: `at` is a call number from 1, "last", or a share such as 73%, not "{value}".')


def _parse_times(value: Any, where: str) -> int | None:
    if value != "forever" and not _positive_int(value):
        raise TripupError(f'{where}: `times` is a number from 1, or "forever", not "{value}".')
    return _positive_int(value)


def _parse_option(fault: Fault, key: str, value: Any, where: str) -> Any:
    """Checks the value of one of a fault's own options, and converts it to the type of the default."""
    default = fault.options[key]
    if key in fault.choices and value not in fault.choices[key]:
        hint = did_you_mean(str(value), map(str, fault.choices[key]))
        raise TripupError(f'{where}: `{key}` of {fault.name} cannot be "{value}". {hint}')
    if not isinstance(default, bool | int | float | str):
        return msgspec.json.decode(msgspec.json.encode(value))  # TOML has dates, and JSON has none
    try:
        converted = msgspec.convert(value, type(default), strict=False)
    except msgspec.ValidationError:
        converted = None
    is_out_of_range = isinstance(converted, int | float) and not 0 <= converted < math.inf
    if converted is None or is_out_of_range:
        raise TripupError(f'{where}: `{key}` of {fault.name} takes a value like {canonical(default)}, not "{value}".')
    return converted
