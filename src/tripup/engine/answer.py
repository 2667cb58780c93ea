"""Finds an agent's answer in a standard output that may also carry logs."""

import re
from collections.abc import Sequence

from tripup.history.calls import Call, History
from tripup.history.neutral import Stop
from tripup.history.text import squashed

_VARYING = re.compile(r"[0-9a-f]{8,}|\d+")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIMESTAMP = r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z]*\]?"
_LEVEL = r"\[?(?:DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b\]?"
_RECORD = re.compile(rf"(?:{_TIMESTAMP}[\s|-]+(?:[\w.]+[\s|-]+)?|(?=\[?[A-Z]+[:\]]))({_LEVEL})[\s|:-]*(.*)")
_CHATTER = re.compile(r"HTTP Request: |\bretry(ing)?\b", re.IGNORECASE)
_BAD_NEWS = re.compile(r"n't|\b(not|no|fail\w*|unable|cut|truncated|skipp\w+|missing|partial|only)\b", re.IGNORECASE)
_SHORTEST = 12  # a shorter text, such as a label, turns up in any output by chance


def _last_text(calls: Sequence[Call]) -> tuple[str, bool]:
    """The model's last text, and whether it finished."""
    reply = next((call.reply for call in reversed(calls) if call.request), None)
    return (reply.text.strip(), reply.stop is Stop.END) if reply and not reply.tool_calls else ("", False)


def _around(stdout: str, text: str) -> tuple[str, str] | None:
    if len(text) < _SHORTEST:
        return None
    before, found, after = stdout.rpartition(text)
    return (before, after) if found else None


def _shape(line: str) -> str:
    return _VARYING.sub("#", line.strip())


def _without_logs(text: str) -> str:
    """A log record stays, less its time, only where it may be the agent's word to its user."""
    lines = [(line, _RECORD.match(line)) for line in text.split("\n")]
    has_plain_text = any(line.strip() and not record for line, record in lines)

    def is_noise(level: str, message: str) -> bool:
        is_routine = "INFO" in level or "DEBUG" in level
        return has_plain_text and bool(_CHATTER.search(message) or (is_routine and not _BAD_NEWS.search(message)))

    kept = (record[2] if record else line for line, record in lines if not (record and is_noise(*record.groups())))
    return "\n".join(kept).strip()


def find_answer(stdout: str, calls: Sequence[Call], baseline: History | None) -> str:
    stdout = _ESCAPES.sub("", stdout).strip()
    text, finished = _last_text(calls)
    around = _around(stdout, text)
    if around is None and len(text) >= _SHORTEST and finished and squashed(text) in squashed(stdout):
        return text  # wrapped or boxed for the terminal
    if baseline is None:
        return text if around else _without_logs(stdout)
    usual = _around(_ESCAPES.sub("", baseline.stdout).strip(), baseline.answer) or ("", "")
    logs = {_shape(line) for part in usual for line in part.splitlines()}

    def unusual(part: str) -> str:
        return "\n".join(line for line in part.split("\n") if not line.strip() or _shape(line) not in logs)

    if around is None:
        label = usual[0].rpartition("\n")[2]
        return _without_logs(unusual(stdout.replace(label, "") if label.strip() else stdout))
    # Earlier lines log what was then overcome. But a warning may well come before a text that is cut.
    before = around[0].rpartition("\n")[2] if finished else around[0]
    answer = (unusual(before) + text + unusual(around[1])).strip()
    return answer if _without_logs(text) != text else _without_logs(answer)  # the model may itself quote a log
