"""What the user says in each turn, and whether a probe's answer is right."""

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
    number: int
    conversation: int
    text: str
    probe: int | None = None  # from 1


def prompts_of(plan: SoakPlan) -> list[Prompt]:
    probes, chatter = itertools.cycle(enumerate(plan.probe, 1)), itertools.cycle(plan.chatter)
    prompts = []
    for number in range(1, plan.longest + 1):
        since, conversation, which = number - len(plan.opening), (number - 1) // plan.conversation + 1, None
        if since <= 0:
            text = plan.opening[number - 1]
        elif since % plan.probe_every == 0:
            which, probe = next(probes)
            text = probe.ask
        else:
            text = next(chatter)
        text = text.replace("{turn}", str(number)).replace("{conversation}", str(conversation))
        prompts.append(Prompt(number, conversation, text, which))
    return prompts


def holds(text: str, value: str | float) -> bool:
    """As whole words in any case, or as a number however it is spelt: 149.9 is in "$149.90", and not in "149.99"."""
    wanted = str(value).strip()
    if _NUMBER.fullmatch(wanted):
        return float(wanted.replace(",", "")) in {float(one.replace(",", "")) for one in _NUMBER.findall(text)}
    words = r"\s+".join(map(re.escape, wanted.split()))
    return re.search(rf"(?<![a-z0-9]){words}(?![a-z0-9])", text, re.IGNORECASE) is not None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)


def _holds_respelt(answer: str, expected: str) -> bool:
    """Whether it holds that number, date or time in another spelling, such as "twelve" or "5 March"."""
    wanted = next((one for one in values(expected) if one.text == expected and one.readings), None)
    if wanted is None:
        return False
    unsigned = (one for one in values(answer) if one.kind is wanted.kind and answer[one.start - 1 : one.start] != "-")
    # A date with no year is read as mmdd.
    return any(set(one.readings) & {*wanted.readings, *_yearless(wanted)} for one in unsigned)


def _yearless(value: Value) -> list[float]:
    return [reading % 10_000 for reading in value.readings] if value.kind is Kind.DATE else []


def is_right(probe: Probe, answer: str) -> bool:
    if probe.matches:
        return re.search(probe.matches, answer) is not None
    answer, expected = _plain(answer), _plain(str(probe.expect).strip())
    return holds(answer, expected) or _holds_respelt(answer, expected)
