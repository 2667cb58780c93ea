"""Reads the rules in `target_rules.toml`, applies them to a request's body, and finds those that a refusal names."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Struct

from tripup.protocols.loose_json import Json, as_dict, without
from tripup.protocols.target_edits import EDITS
from tripup.protocols.translate import has_effect, option_loss

_UNWANTED = re.compile(r"unsupported|(not|n't) support|unknown|unrecognized|not permitted|deprecated", re.IGNORECASE)
_OPTION_GROUPS = ("generationConfig", "generation_config", "inferenceConfig", "additionalModelRequestFields")
# Without one of these, a request would ask for something else, or for a reply of another form or any length.
_ESSENTIAL = re.compile(
    r"model|messages|input|contents|prompt|instructions|system\w*|tools|tool_choice|toolConfig|stream|conversation"
    r"|previous_\w+_id|response\w+|text|output_(config|format)|max\w+|anthropic_version|mcp_servers"
)
_LONGEST_COMMON_WORD = 5  # an option such as `user` or `stop` counts as named only in quotes


class TargetRule(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """Something that a model refuses, and the change that makes it take the request.

    A field is named by its path in the body, with dots.
    """

    name: str
    protocols: tuple[str, ...]
    sources: tuple[str, ...]  # where the refusal is documented or reported
    models: str = ""  # a pattern for the models that are known to refuse
    refusal: str = ""  # a pattern for the refusal, which shows that a model of any other name needs the rule
    needs: tuple[str, ...] = ()  # the rule applies only if the request has these fields
    unless: dict[str, Any] = {}  # and none of these values
    drop: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    put: dict[str, Any] = {}
    edit: str = ""  # the name of a change in `target_edits.py`
    use_responses: bool = False  # the request must be translated to the Responses API
    loss: str = ""  # what the change costs, beside the options that are dropped

    def knows(self, model: str) -> bool:
        """Returns whether a model of this name is known to need the rule."""
        return bool(self.models and re.search(self.models, model, re.IGNORECASE))

    def suits(self, protocol: str, body: Json) -> bool:
        """Returns whether this is the kind of request that the rule is about."""
        has_needs = all(_value_at(body, path) not in (None, []) for path in self.needs)
        is_exempt = any(_value_at(body, path) == value for path, value in self.unless.items())
        return protocol in self.protocols and has_needs and not is_exempt


@cache
def known_rules() -> list[TargetRule]:
    """Returns the rules that come with tripup, in the order in which they are applied."""
    text = files("tripup.protocols").joinpath("target_rules.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text)["rule"], list[TargetRule])


def apply_rules(rules: Iterable[TargetRule], protocol: str, body: Json) -> tuple[Json, list[str]]:
    """Returns a copy of the body with the changes of the rules that suit it, and what those changes lose."""
    losses: list[str] = []
    for rule in rules:
        if not rule.suits(protocol, body):
            continue
        before = body
        for path in rule.drop:
            value = _value_at(body, path)
            name = path.rpartition(".")[2]
            if value is not None and has_effect(name, value):
                losses.append(option_loss(name, value))
            body = _dropped(body, path)
        body = {rule.rename.get(name, name): value for name, value in body.items()} | rule.put
        if rule.edit:
            body = EDITS[rule.edit](body, protocol)
        if rule.loss and body != before:
            losses.append(rule.loss)
    return body, losses


def remedies(refusal: str, protocol: str, body: Json) -> Iterator[TargetRule]:
    """Yields the rules that may answer a refusal of this body: the known ones, then one for the options it names."""
    for rule in known_rules():
        if rule.refusal and re.search(rule.refusal, refusal, re.IGNORECASE | re.DOTALL):
            yield rule
    if _UNWANTED.search(refusal):
        named = tuple(path for path in _optional_fields(body) if _is_named(path.rpartition(".")[2], refusal))
        yield TargetRule(name="refused-options", protocols=(protocol,), sources=("the refusal",), drop=named)


def _optional_fields(body: Json) -> Iterator[str]:
    for name, value in body.items():
        if name in _OPTION_GROUPS:
            yield from (f"{name}.{inner}" for inner in as_dict(value) if not _ESSENTIAL.fullmatch(inner))
        elif not _ESSENTIAL.fullmatch(name):
            yield name


def _is_named(option: str, refusal: str) -> bool:
    edge = r"\b" if len(option) > _LONGEST_COMMON_WORD else r"""\\?['"`]"""
    return re.search(edge + re.escape(option) + edge, refusal) is not None


def _value_at(body: Json, path: str) -> Any:
    value: Any = body
    for name in path.split("."):
        value = as_dict(value).get(name)
    return value


def _dropped(body: Json, path: str) -> Json:
    name, _, inner = path.partition(".")
    if not inner:
        return without(body, name)
    if not isinstance(body.get(name), dict):
        return body
    return {**body, name: _dropped(body[name], inner)}
