"""Makes what the user says in each turn of a soak, and judges whether a probe's answer is right."""

import itertools
import re
import unicodedata
from dataclasses import dataclass

from tripup.config.soak import Probe, SoakPlan
from tripup.grading.checks.grounding.values import Kind, Value, values

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")
_TYPOGRAPHY = str.maketrans("‘’“”‐–−", "''\"\"---", "*`")  # and Markdown's emphasis


@dataclass(frozen=True)
class Prompt:
    """What the user says in one turn."""

    number: int
    conversation: int
    text: str
    probe: int | None = None  # which probe it is, from 1; None for any other turn


def prompts_of(plan: SoakPlan) -> list[Prompt]:
    """Returns the prompt of every turn that a soak may reach: its opening, and then chatter with probes among it."""
    probes = itertools.cycle(enumerate(plan.probe, 1))
    chatter = itertools.cycle(plan.chatter)
    prompts = []
    for number in range(1, plan.longest + 1):
        since_opening = number - len(plan.opening)
        conversation = (number - 1) // plan.conversation + 1
        probe_number = None
        if since_opening <= 0:
            text = plan.opening[number - 1]
        elif since_opening % plan.probe_every == 0:
            probe_number, probe = next(probes)
            text = probe.ask
        else:
            text = next(chatter)
        text = text.replace("{turn}", str(number)).replace("{conversation}", str(conversation))
        prompts.append(Prompt(number, conversation, text, probe_number))
    return prompts


def holds(text: str, value: str | float) -> bool:
    """Returns whether a text holds a value: as whole words in any case, or as a number however it is spelt.

    149.9 is in "$149.90", and not in "149.99".
    """
    wanted = str(value).strip()
    if _NUMBER.fullmatch(wanted):
        return float(wanted.replace(",", "")) in {float(one.replace(",", "")) for one in _NUMBER.findall(text)}
    words = r"\s+".join(map(re.escape, wanted.split()))
    return re.search(rf"(?<![a-z0-9]){words}(?![a-z0-9])", text, re.IGNORECASE) is not None


def _without_typography(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)


def _holds_respelt(answer: str, expected: str) -> bool:
    """Returns whether an answer holds a number, date or time in another spelling, such as "twelve" or "5 March"."""
    wanted = next((one for one in values(expected) if one.text == expected and one.readings), None)
    if wanted is None:
        return False
    unsigned = (one for one in values(answer) if one.kind is wanted.kind and answer[one.start - 1 : one.start] != "-")
    accepted = {*wanted.readings, *_yearless(wanted)}
    return any(accepted.intersection(one.readings) for one in unsigned)


def _yearless(value: Value) -> list[float]:
    """Returns a date's readings as mmdd, which is how a date with no year is read."""
    return [reading % 10_000 for reading in value.readings] if value.kind is Kind.DATE else []


def is_right(probe: Probe, answer: str) -> bool:
    """Returns whether an answer passes a probe."""
    if probe.matches:
        return re.search(probe.matches, answer) is not None
    answer = _without_typography(answer)
    expected = _without_typography(str(probe.expect).strip())
    return holds(answer, expected) or _holds_respelt(answer, expected)
