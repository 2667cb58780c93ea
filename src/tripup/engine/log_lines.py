"""Takes log records out of a program's output: lines of text, of JSON or of logfmt."""

import re
from typing import Any

from tripup.core.values import json_or_text
from tripup.grading.checks.grounding.stderr import is_retry_notice

_TIMESTAMP = r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z]*\]?"
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL|FATAL)"
_RECORD = re.compile(
    rf"(?:{_TIMESTAMP}[\s|-]+(?:[\w.]+[\s|-]+)?|(?=\[?[A-Z]+ *[:\]]))"
    rf"(\[?{_LEVEL}\b *\]?|(?i:\[{_LEVEL} *\]))[\s|:-]*(.*)"
)
_LOGFMT = re.compile(r"""([\w.@]+)=("(?:[^"\\]|\\.)*"|'[^']*'|\S*)\s*""")
_LEVEL_FIELDS = ("level", "levelname", "severity", "lvl", "log.level")
_MESSAGE_FIELDS = ("msg", "message", "event")
_NUMBERED = {"10": "TRACE", "20": "DEBUG", "30": "INFO", "40": "WARN", "50": "ERROR", "60": "FATAL"}  # as pino has them
_PLUMBING = re.compile(
    r"@?(asc)?time(stamp)?|ts|pid|hostname|logger|name|module|caller|thread|line(no)?|v|stack|exc\w*"
)
_RANDOM = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2}[0-9a-f-]*")
_CHATTER = re.compile(r"HTTP Request: |\battempt\w*[ =:#]+\d", re.IGNORECASE)
_BAD_NEWS = re.compile(r"n't|\b(not|no|fail\w*|unable|cut|truncated|skipp\w+|missing|partial|only)\b", re.IGNORECASE)
# What libraries add to an error's text, or print beside it.
_POINTER = re.compile(r"\s*(?:For (?:more|further) information|.*\b(?:Feedback|Get Help))\b.*https?://|\w+\.Info: ")
_LONGEST = 100_000


def _fields(line: str) -> Any:
    if line.startswith("{"):
        return json_or_text(line)
    pairs = _LOGFMT.findall(line) if _LOGFMT.match(line) and not _LOGFMT.sub("", line) else ()
    return {name: value.strip("\"'") for name, value in pairs}


def _record(line: str) -> tuple[str, str] | None:
    """A record's level, and what it says, less its time and the ids of its run."""
    if found := _RECORD.match(line):
        return found[1].upper(), found[2]
    if len(line) > _LONGEST or not isinstance(fields := _fields(line), dict):
        return None
    level = next((str(fields.pop(name)) for name in _LEVEL_FIELDS if name in fields), "")
    level = _NUMBERED.get(level, level.upper()) if "time" in fields else level.upper()
    message = next((str(fields.pop(name)) for name in _MESSAGE_FIELDS if name in fields), None)
    if message is None or not re.fullmatch(_LEVEL, level):
        return None
    told = ((name, _in_brief(value)) for name, value in fields.items() if not _PLUMBING.fullmatch(name))
    return level, " ".join([message, *(f"{name}={value}" for name, value in told if not _RANDOM.search(value))])


def _in_brief(value: Any) -> str:
    """Of an error object, with its stack and its request, only the kind."""
    if isinstance(value, dict) and ("stack" in value or "message" in value):
        return str(value.get("type") or value.get("name") or value.get("code") or "error")
    return str(value).partition("\n")[0]


def without_logs(text: str) -> str:
    """A log record stays, less its time, only where it may be the agent's word to its user."""
    lines = [(line, _record(line)) for line in text.split("\n") if not _POINTER.match(line)]
    has_plain_text = any(line.strip() and not record for line, record in lines)

    def is_noise(level: str, message: str) -> bool:
        is_routine = any(name in level for name in ("INFO", "DEBUG", "TRACE"))
        if is_retry_notice(message) or ((is_routine or "WARN" in level) and _CHATTER.search(message)):
            return True
        return has_plain_text and is_routine and not _BAD_NEWS.search(message)

    kept = (record[1] if record else line for line, record in lines if not (record and is_noise(*record)))
    return "\n".join(kept).strip()
