"""Works out which reply of a service makes a tool give the result that a trace shows.

Many tools pass the reply on as it is, and others wrap it or put it in words. So a tool is given a reply, and what it
then tells the model is compared with the trace. If they differ, the next way of answering it is tried.
"""

import json
import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from tripup.core.values import canonical, comparable, json_or_text, leaves
from tripup.faults.documents import parse_document

MADE_UP_ID = "tripup-1"  # as in `resolvers.plausible_reply`
_MADE_UP_NUMBER = 731
_QUANTITY = re.compile(r"amount|total|price|count|quantity|balance|cost|fee|days|cents", re.IGNORECASE)
_MADE_UP = re.compile(rf"{MADE_UP_ID}|\b{_MADE_UP_NUMBER}(?:\.0+)?\b|\bNone\b|\bnull\b|\bundefined\b", re.IGNORECASE)
_MISSING_FIELD = re.compile(r"""(?:KeyError[:(] ?|[Ee]rror"?: "?|^)\\?'([\w-]+)\\?'[)"}]*\s*$""", re.MULTILINE)
# What code raises when a reply is not of the shape that it expects, as against a check that it makes on purpose.
_WRONG_SHAPE = re.compile(
    r"KeyError|TypeError|AttributeError|IndexError|JSONDecodeError|SyntaxError|Expecting value|Extra data|"
    r"not subscriptable|has no attribute|indices must be|validation errors? for|Cannot read propert|not valid JSON"
)
_LABEL = re.compile(r"\s*|[^<]{1,200}[:\s]\s*")
_MOST_FIELDS = 4  # each costs a run
_MOST_UNKNOWNS = 8  # in one result; matching more could take very long


class Way(Enum):
    """How a tool's requests are answered."""

    AS_IS = auto()  # with the result in the trace
    SERVICE = auto()  # by a recording or the service, and the model then gets the trace's result
    MADE_UP = auto()  # with made-up values, for which the model then gets the trace's


def data_in(result: str) -> dict[str, Any] | list[Any] | None:
    """Returns the data that a result is, or that it ends with after a label such as "HTTP 200: "."""
    start = re.search(r"[{\[]", result)
    if start is None or (start.start() and not _LABEL.fullmatch(result[: start.start()])):
        return None
    data = parse_document(result[start.start() :]).data
    if not isinstance(data, dict | list):
        return None
    converted: dict[str, Any] | list[Any] = json.loads(json.dumps(data, default=str))  # a repr may hold tuples
    return converted


def is_same_result(ours: str, theirs: str) -> bool:
    """Returns whether two results say the same, however their data is spelt."""
    return _normal(ours) == _normal(theirs)


def holds_reply(result: str, reply: str) -> bool:
    """Returns whether a tool's result is its service's reply, with at most a label before it."""
    return is_same_result(result, reply) or (data_in(reply) is not None and data_in(result) == data_in(reply))


def _normal(result: str) -> str:
    document = parse_document(result)
    if document.is_text:
        return str(document.data).strip()
    return canonical(json.loads(json.dumps(document.data, default=str)))


def differs_only_in_made_up(ours: str, theirs: str) -> bool:
    """Returns whether our result is theirs, apart from where a made-up or a missing value stands in it."""
    pieces = _MADE_UP.split(_normal(ours).replace('"', ""))
    if len(pieces) > _MOST_UNKNOWNS:
        return False
    pattern = ".+?".join(map(re.escape, pieces))
    return re.fullmatch(pattern, _normal(theirs).replace('"', ""), re.DOTALL) is not None


def keeps_values(ours: str, theirs: str) -> bool:
    """Returns whether our result holds every value of their data."""
    text = ours.casefold()
    held = {comparable(value) for _, value in leaves(data_in(ours))}
    return all(comparable(value) in held or str(value).casefold() in text for _, value in leaves(data_in(theirs)))


def adds_unknowns(ours: str, theirs: str) -> bool:
    """Returns whether our result has more made-up or missing values than theirs."""
    return len(_MADE_UP.findall(ours)) > len(_MADE_UP.findall(theirs))


def shows_wrong_shape(error: str) -> bool:
    """Returns whether an error is that of code which could not read its reply."""
    return bool(_WRONG_SHAPE.search(error) or _MISSING_FIELD.search(error))


@dataclass
class ReplyShape:
    """What has been learnt of the reply that one tool expects."""

    way: Way = Way.AS_IS
    wrapped_in: str = ""  # the field of its result in which the tool puts the reply
    fields: list[str] = field(default_factory=list)  # that its code has looked for and missed
    is_settled: bool = False  # there is nothing more to try
    is_confirmed: bool = False  # answered in this way, it has given the trace's result
    passes_reply_on: bool = False  # it has been seen to give the model its service's data as it came

    def body(self, result: str) -> str:
        """Returns the reply from which the tool would make this result, if it passes its reply on."""
        data: Any = data_in(result)
        if data is None:
            return result
        if isinstance(data, dict) and self.wrapped_in in data:
            data = data[self.wrapped_in]
        if self.fields:  # the tool may return one field of its reply
            data = dict.fromkeys(self.fields, data) | (data if isinstance(data, dict) else {})
        return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)

    def made_up(self, plausible: str, result: str = "") -> str:
        """Returns a plausible reply, with the fields that the tool needs and any data of its result."""
        known = [value for value in (json_or_text(plausible), data_in(result)) if isinstance(value, dict)]
        body = {name: _MADE_UP_NUMBER if _QUANTITY.search(name) else MADE_UP_ID for name in self.fields}
        for values in known:
            body |= values
        return canonical(body)

    def learn_wrapping(self, ours: str, theirs: str) -> bool:
        """Notes the field in which the tool has put the whole of the trace's result. Returns whether there is one."""
        made = data_in(ours)
        traced = data_in(theirs)
        if self.wrapped_in or not (isinstance(made, dict) and isinstance(traced, dict)):
            return False
        for name, value in made.items():
            inner = json_or_text(value) if isinstance(value, str) else value
            if name in traced and inner == traced:
                self.wrapped_in = name
                return True
        return False

    def learn(self, error: str, writes: bool) -> bool:
        """Changes how the tool is answered, after it gave this in place of the trace's result. False if it cannot."""
        if self.is_settled or self.is_confirmed:
            return False
        missing = [name for name in _MISSING_FIELD.findall(error)[-1:] if name not in self.fields]
        room = {Way.AS_IS: 1, Way.SERVICE: 0, Way.MADE_UP: _MOST_FIELDS}[self.way]
        if missing and len(self.fields) < room:
            self.fields += missing
        elif self.way is Way.AS_IS and not writes:
            self.way = Way.SERVICE
        elif self.way is not Way.MADE_UP:
            self.way = Way.MADE_UP
        else:
            self.is_settled = True
            return False
        return True
