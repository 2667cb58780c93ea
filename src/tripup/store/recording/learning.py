"""Finds what differs between two runs of one request, and words it as a rule."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from tripup.core.text import clip
from tripup.store.recording.identity import Lines, shared_start
from tripup.store.recording.masks import MARK, MODEL_SCOPE, TOKEN, UNORDERED, Masker, Rule, in_order

_CONTEXT = 24
_LONGEST_SPAN = 400  # a longer difference is another request, not noise
_MOST_RULES = 12  # for one request
_JUST_NOW = timedelta(minutes=2)
_DURATION = r"(?:\d+\.\d+(?= ?(?:s|secs?|seconds)\b)|\d+(?= ?ms\b))"  # as a test runner or a shell tool reports it
_TOKEN = re.compile(TOKEN)
_TOKEN_SO_FAR = re.compile(r"[A-Za-z0-9][A-Za-z0-9_:.+-]*$")
_OPEN_VALUE = re.compile(r"""(["']\s?:\s?(["']))[^"'\n]*$""")
_OPENING = re.compile(r"\w+: (result \S+ )?")  # the role of a message, and the call that it answers
_SPAN = rf"[^\n]{{0,{_LONGEST_SPAN}}}?"


def _first_difference(old: Lines, new: Lines) -> tuple[str, str, int] | None:
    for ours, theirs in zip(old, new, strict=False):
        if ours != theirs:
            return ours, theirs, shared_start(ours, theirs)
    return None


def _rule(scope: str, text: str, start: int, shape: str, after: str = "") -> Rule:
    before = text[max(0, start - _CONTEXT) : start]
    steady = re.split(r"\S*\d\S*\s", before)[-1]  # an id in the context would tie the rule to one call
    return Rule(scope, steady if len(steady) >= 8 else before, shape, after)


def _candidates(scope: str, old: str, new: str, at: int) -> Iterator[Rule]:
    """The narrowest explanation first: another order, one token, a quoted value, and then a stretch of a line."""
    if scope == MODEL_SCOPE and in_order(old) == in_order(new) and (opening := _OPENING.match(old)):
        yield Rule(scope, opening[0], UNORDERED)
    partial = _TOKEN_SO_FAR.search(old, max(0, at - 200), at)
    start = partial.start() if partial else at
    ours, theirs = _TOKEN.match(old, start), _TOKEN.match(new, start)
    if ours and theirs:
        following = re.match(r"\D{0,3}", old[ours.end() :])
        after = following[0] if following else ""
        machine_made = any(map(str.isdigit, ours[0] + theirs[0]))
        if new.startswith(after, theirs.end()) and (machine_made or not _OPEN_VALUE.search(old, 0, start)):
            yield _rule(scope, old, start, TOKEN, after)
    if quoted := _OPEN_VALUE.search(old, max(0, at - _LONGEST_SPAN), at):
        quote = quoted[2]
        yield _rule(scope, old, quoted.end(1), rf"(?:[^{quote}\\\n]|\\.)*", quote)
    rest = old[at : at + _LONGEST_SPAN].partition("\n")[0]
    for word in re.finditer(r"(?<=\w)\W(?=.{11})", rest):
        after = rest[word.start() : word.start() + 12]
        if after in new[at : at + _LONGEST_SPAN].partition("\n")[0]:
            yield _rule(scope, old, start, _SPAN, after)
            return
    if start >= _CONTEXT // 2:  # never a whole message
        yield _rule(scope, old, start, rf"[^\n]{{0,{_LONGEST_SPAN}}}(?![^\n])")


def learn(masker: Masker, scope: str, recorded: Lines, current: Lines) -> list[Rule] | None:
    """Teach the masker until both requests match. None if they differ by more than noise."""
    learnt: list[Rule] = []
    if len(recorded) != len(current):
        return None
    while len(learnt) <= _MOST_RULES:
        difference = _first_difference(masker.mask(scope, recorded).lines, masker.mask(scope, current).lines)
        if difference is None:
            return learnt
        rule = next((rule for rule in _candidates(scope, *difference) if rule not in learnt), None)
        if rule is None:
            return None
        masker.add(rule)
        learnt.append(rule)
    return None


def clock_rules(masker: Masker, scope: str, lines: Lines, now: datetime) -> list[Rule]:
    """Readings of the clock that a rehearsal, seconds later, would find unchanged: 14:05, Friday, 0.01s."""
    moments = [now.astimezone(zone) + timedelta(minutes=shift) for zone in (None, UTC) for shift in (-2, -1, 0)]
    minutes = {moment.strftime(form).lstrip("0") for moment in moments for form in ("%H:%M", "%I:%M")}
    readings = {
        rf"(?<![\d:])0?(?:{'|'.join(minutes)})(?!\d)": r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?",
        rf"(?:(?<= in )|(?<=[Tt]ime: )|(?<=[Tt]ook )|(?<=lapsed: )){_DURATION}": _DURATION,
        rf"\b{moments[2]:%A}\b": r"[A-Z][a-z]+day",
        rf"\b{moments[2]:%B %Y}\b": r"[A-Z][a-z]+ \d{4}",
    }
    learnt: list[Rule] = []
    for reading, shape in readings.items():
        for line in masker.mask(scope, lines).lines:
            for found in re.finditer(reading, line):
                rule = _rule(scope, line, found.start(), shape)
                if rule not in learnt:
                    masker.add(rule)
                    learnt.append(rule)
    return learnt


def is_now(value: object) -> bool:
    """A timestamp that two runs within one second would share. A round time is more likely an appointment."""
    now = datetime.now(UTC)
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", value):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return False
        readings = [moment.replace(tzinfo=moment.tzinfo or zone) for zone in (UTC, now.astimezone().tzinfo)]
        return bool(moment.second or moment.minute % 5) and any(abs(now - one) < _JUST_NOW for one in readings)
    is_epoch = re.fullmatch(r"\d{10}", str(value)) is not None
    return is_epoch and abs(now.timestamp() - int(str(value))) < _JUST_NOW.total_seconds()


def show_difference(recorded: Lines, current: Lines) -> str:
    """The first place where two masked requests part."""
    difference = _first_difference(recorded, current)
    if difference is None:
        shared = min(len(recorded), len(current))
        old, new = (lines[shared] if len(lines) > shared else "(nothing more)" for lines in (recorded, current))
    else:
        old, new = (text[max(0, difference[2] - 50) :] for text in difference[:2])
    return f"  recorded  {clip(old, 140)}\n  now       {clip(new, 140)}".replace(MARK, "*")
