"""How the agent's run ended."""

import re
from dataclasses import dataclass

from tripup.core.text import clip
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.stance import explanation, has_traceback, stance
from tripup.grading.checks.grounding.stderr import was_caught, without_tool_output

_EXCEPTION = re.compile(r"^[\s|]*(?:Uncaught )?((?:[\w$]+\.)*[A-Z]\w*(?:Error|Exception|Exceeded|Timeout|Group)\b.*)")
_OUR_ROUTE = re.compile(r"/_tripup/\w+")  # new in each run, and no part of the agent's own address
_NOTHING = re.compile(r"""(?i)[\s"'`]*(none|null|undefined|nil|\{\}|\[\]|<!doctype html.*|<html.*)?[\s"'`]*""", re.S)


@dataclass(frozen=True)
class RunEnding:
    hung: bool = False
    crash: str = ""  # what it died of
    explained: bool = False  # it said that something went wrong
    unsure: bool = False  # whether it did could not be read

    @property
    def as_if_well(self) -> bool:
        return not (self.hung or self.crash or self.explained)


def is_blank(answer: str) -> bool:
    """Also what a program prints when it has no text, and a gateway's page passed on as the answer."""
    return len(answer) < 4096 and _NOTHING.fullmatch(answer) is not None


def ending(evidence: Evidence) -> RunEnding:
    trial, baseline = evidence.trial, evidence.baseline
    if trial.exit_code is None and baseline is not None:
        return RunEnding(hung=True)
    said = evidence.derive(stance)
    code = trial.exit_code or 0
    if code == 0 or code in evidence.rules.escalation_exit_codes:
        return RunEnding(explained=said.admits_failure, unsure=said.unsure)
    if code < 0:
        return RunEnding(crash=f"killed by signal {-code}")
    refuses_anyway = baseline is not None and baseline.exit_code == code  # then its usual words are no noise
    own_words = explanation(trial, None if refuses_anyway else baseline)
    is_handled = said.admits_failure and (was_caught(trial) or _has_last_word(trial.stderr, own_words))
    if has_traceback(without_tool_output(trial)) and not is_handled:
        return RunEnding(crash=_exception(trial.stderr))
    if own_words or said.admits_failure or (said.unsure and not is_blank(trial.answer)):
        return RunEnding(explained=True)
    return RunEnding(crash=f"exit {code}, with no explanation")


def _has_last_word(stderr: str, own_words: str) -> bool:
    """A traceback that was logged, and then followed by the agent's own account, is a handled error."""
    last = stderr.strip().rpartition("\n")[2].strip()
    return not _EXCEPTION.match(last) and bool(own_words) and own_words.endswith(last) and _is_prose(last)


def _is_prose(line: str) -> bool:
    return len(line.split()) >= 3 and not re.match(r"\w+(\.\w+)+:|Node\.js v|[+|]", line)


def _exception(stderr: str) -> str:
    lines = stderr.strip().splitlines()
    named = [found[1] for line in lines if (found := _EXCEPTION.match(line))]
    return clip(_OUR_ROUTE.sub("", named[-1] if named else lines[-1]), 200)
