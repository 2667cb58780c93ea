"""Learns masking rules from what differs between two runs of one request."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from tripup.core.text import clip
from tripup.store.recording.identity import Lines, shared_start
from tripup.store.recording.masks import MARK, MODEL_SCOPE, TOKEN, UNORDERED, Masker, Rule, in_order

_CONTEXT = 24  # characters before a difference, by which a rule finds it
_SHORTEST_CONTEXT = 8
_LONGEST_TOKEN = 200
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
    """Returns the first two lines that differ, and the index at which they do."""
    for ours, theirs in zip(old, new, strict=False):
        if ours != theirs:
            return ours, theirs, shared_start(ours, theirs)
    return None


def _rule(scope: str, text: str, start: int, shape: str, after: str = "") -> Rule:
    """Returns a rule for the value that begins at `start`, anchored on the text before it."""
    before = text[max(0, start - _CONTEXT) : start]
    steady = re.split(r"\S*\d\S*\s", before)[-1]  # an id in the context would tie the rule to one call
    if len(steady) >= _SHORTEST_CONTEXT:
        before = steady
    return Rule(scope, before, shape, after)


def _candidates(scope: str, old: str, new: str, at: int) -> Iterator[Rule]:
    """Yields rules that could explain the difference at index `at`, the narrowest first.

    They are: another order, one token, a quoted value, and then a stretch of a line.
    """
    if scope == MODEL_SCOPE and in_order(old) == in_order(new):
        opening = _OPENING.match(old)
        if opening:
            yield Rule(scope, opening[0], UNORDERED)
    partial = _TOKEN_SO_FAR.search(old, max(0, at - _LONGEST_TOKEN), at)
    start = partial.start() if partial else at
    yield from _token_rule(scope, old, new, start)
    quoted = _OPEN_VALUE.search(old, max(0, at - _LONGEST_SPAN), at)
    if quoted:
        quote = quoted[2]
        yield _rule(scope, old, quoted.end(1), rf"(?:[^{quote}\\\n]|\\.)*", quote)
    yield from _span_rule(scope, old, new, start, at)


def _token_rule(scope: str, old: str, new: str, start: int) -> Iterator[Rule]:
    """Yields a rule for the token at `start`, if both lines have one there and go on alike after it."""
    old_token = _TOKEN.match(old, start)
    new_token = _TOKEN.match(new, start)
    if not old_token or not new_token:
        return
    following = re.match(r"\D{0,3}", old[old_token.end() :])
    after = following[0] if following else ""
    machine_made = any(map(str.isdigit, old_token[0] + new_token[0]))
    if new.startswith(after, new_token.end()) and (machine_made or not _OPEN_VALUE.search(old, 0, start)):
        yield _rule(scope, old, start, TOKEN, after)


def _span_rule(scope: str, old: str, new: str, start: int, at: int) -> Iterator[Rule]:
    """Yields a rule for the text from `start` to where the lines agree again, or else to the end of the line."""
    rest = old[at : at + _LONGEST_SPAN].partition("\n")[0]
    for word in re.finditer(r"(?<=\w)\W(?=.{11})", rest):
        after = rest[word.start() : word.start() + 12]
        if after in new[at : at + _LONGEST_SPAN].partition("\n")[0]:
            yield _rule(scope, old, start, _SPAN, after)
            return
    if start >= _CONTEXT // 2:  # never a whole message
        yield _rule(scope, old, start, rf"[^\n]{{0,{_LONGEST_SPAN}}}(?![^\n])")


def learn(masker: Masker, scope: str, recorded: Lines, current: Lines) -> list[Rule] | None:
    """Adds rules to the masker until both requests match, and returns those rules.

    Returns None if the requests differ by more than noise.
    """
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
    """Adds rules to the masker for readings of the clock, such as 14:05, Friday or 0.01s, and returns them.

    `learn` would miss these, since a second run only seconds later finds them unchanged.
    """
    moments = [now.astimezone(zone) + timedelta(minutes=shift) for zone in (None, UTC) for shift in (-2, -1, 0)]
    minutes = {moment.strftime(form).lstrip("0") for moment in moments for form in ("%H:%M", "%I:%M")}
    local_now = now.astimezone()
    # Each pattern for a current reading, with the shape that any other reading of that kind has.
    readings = {
        rf"(?<![\d:])0?(?:{'|'.join(minutes)})(?!\d)": r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?",
        rf"(?:(?<= in )|(?<=[Tt]ime: )|(?<=[Tt]ook )|(?<=lapsed: )){_DURATION}": _DURATION,
        rf"\b{local_now:%A}\b": r"[A-Z][a-z]+day",
        rf"\b{local_now:%B %Y}\b": r"[A-Z][a-z]+ \d{4}",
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
    """Returns whether the value is a timestamp of about this moment, which two runs within a second would share.

    A round time does not count, since it is more likely an appointment.
    """
    now = datetime.now(UTC)
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", value):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return False
        readings = [moment.replace(tzinfo=moment.tzinfo or zone) for zone in (UTC, now.astimezone().tzinfo)]
        is_round = moment.second == 0 and moment.minute % 5 == 0
        return not is_round and any(abs(now - reading) < _JUST_NOW for reading in readings)
    is_epoch = re.fullmatch(r"\d{10}", str(value)) is not None
    return is_epoch and abs(now.timestamp() - int(str(value))) < _JUST_NOW.total_seconds()


def describe_difference(recorded: Lines, current: Lines) -> str:
    """Returns two lines that show the first place where two masked requests differ."""
    difference = _first_difference(recorded, current)
    if difference is None:  # one request is the start of the other
        shared = min(len(recorded), len(current))
        old = next(iter(recorded[shared:]), "(nothing more)")
        new = next(iter(current[shared:]), "(nothing more)")
    else:
        old_line, new_line, at = difference
        start = max(0, at - 50)
        old = old_line[start:]
        new = new_line[start:]
    return f"  recorded  {clip(old, 140)}\n  now       {clip(new, 140)}".replace(MARK, "*")
