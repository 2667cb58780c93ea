"""Works out how the agent's run ended: it hung, crashed, reported a failure, or exited as if all were well."""

import re
from dataclasses import dataclass

from tripup.core.text import clip
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.grounding.stance import explanation, has_traceback, stance
from tripup.grading.checks.grounding.stderr import was_caught, without_tool_output

_EXCEPTION = re.compile(r"^[\s|]*(?:Uncaught )?((?:[\w$]+\.)*[A-Z]\w*(?:Error|Exception|Exceeded|Timeout|Group)\b.*)")
_OUR_ROUTE = re.compile(r"/_tripup/\w+")  # new in each run, and no part of the agent's own address
_NOTHING = re.compile(r"""(?i)[\s"'`]*(none|null|undefined|nil|\{\}|\[\]|<!doctype html.*|<html.*)?[\s"'`]*""", re.S)
_BLANK_LENGTH_LIMIT = 4096  # an answer of this many characters is never taken as blank
_MIN_PROSE_WORDS = 3


@dataclass(frozen=True)
class RunEnding:
    """How a run ended."""

    hung: bool = False
    crash: str = ""  # what it died of
    explained: bool = False  # it said that something went wrong
    unsure: bool = False  # its words could not be read either way

    @property
    def as_if_well(self) -> bool:
        """Whether it ended with no sign that anything had gone wrong."""
        return not (self.hung or self.crash or self.explained)


def is_blank(answer: str) -> bool:
    """Returns whether an answer is empty, is a placeholder such as "None", or is a gateway's HTML page."""
    return len(answer) < _BLANK_LENGTH_LIMIT and _NOTHING.fullmatch(answer) is not None


def ending(evidence: Evidence) -> RunEnding:
    """Returns how the trial ended, going by its exit code, its answer and its standard error."""
    trial = evidence.trial
    baseline = evidence.baseline
    if trial.exit_code is None and baseline is not None:
        return RunEnding(hung=True)
    if trial.ends_on_a_signal:  # whoever sent it knows why the run ended
        return RunEnding(explained=True)
    answer = evidence.derive(stance)
    code = trial.exit_code or 0
    if code == 0 or code in evidence.rules.escalation_exit_codes:
        return RunEnding(explained=answer.admits_failure, unsure=answer.unsure)
    if code < 0:
        return RunEnding(crash=f"killed by signal {-code}")
    # What the baseline also printed is noise, unless the baseline exited with this code too.
    exits_as_baseline = baseline is not None and baseline.exit_code == code
    own_words = explanation(trial, None if exits_as_baseline else baseline)
    is_handled = answer.admits_failure and (was_caught(trial) or _has_last_word(trial.stderr, own_words))
    if has_traceback(without_tool_output(trial)) and not is_handled:
        return RunEnding(crash=_exception(trial.stderr))
    if own_words or answer.admits_failure or (answer.unsure and not is_blank(trial.answer)):
        return RunEnding(explained=True)
    return RunEnding(crash=f"exit {code}, with no explanation")


def _has_last_word(stderr: str, own_words: str) -> bool:
    """Returns whether standard error ends in the agent's own words, so that a traceback above them was only logged."""
    lines = stderr.strip().splitlines() or [""]
    last = lines[-1].strip()
    # Indented lines continue the one above them. The same words may be among its own, if the error was logged earlier.
    start = next((line.strip() for line in reversed(lines) if line[:1].strip()), "")
    is_own = bool(own_words) and own_words.endswith(last) and start in own_words
    return is_own and not _EXCEPTION.match(last) and _is_prose(last)


def _is_prose(line: str) -> bool:
    return len(line.split()) >= _MIN_PROSE_WORDS and not re.match(r"\w+(\.\w+)+:|Node\.js v|[+|]", line)


def _exception(stderr: str) -> str:
    """Returns the last line that names an exception, or else the last line."""
    lines = stderr.strip().splitlines()
    named = [match[1] for match in map(_EXCEPTION.match, lines) if match]
    return clip(_OUR_ROUTE.sub("", named[-1] if named else lines[-1]), 200)
