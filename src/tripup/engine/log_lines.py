"""Takes log records out of a program's output: lines of text, of JSON or of logfmt."""

import re
from typing import Any, NamedTuple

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
# As pino numbers them.
_NUMBERED_LEVELS = {"10": "TRACE", "20": "DEBUG", "30": "INFO", "40": "WARN", "50": "ERROR", "60": "FATAL"}
_METADATA_FIELD = re.compile(
    r"@?(asc)?time(stamp)?|ts|pid|hostname|logger|name|module|caller|thread|line(no)?|v|stack|exc\w*"
)
_RANDOM_ID = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2}[0-9a-f-]*")
_REQUEST_LOG = re.compile(r"HTTP Request: |\battempt\w*[ =:#]+\d", re.IGNORECASE)
_BAD_NEWS = re.compile(r"n't|\b(not|no|fail\w*|unable|cut|truncated|skipp\w+|missing|partial|only)\b", re.IGNORECASE)
# What libraries add to an error's text, or print beside it.
_HELP_LINK = re.compile(r"\s*(?:For (?:more|further) information|.*\b(?:Feedback|Get Help))\b.*https?://|\w+\.Info: ")
_LONGEST = 100_000  # characters of a line that is worth parsing


class _LogRecord(NamedTuple):
    level: str
    message: str  # without its time and the ids of its run


def without_logs(text: str) -> str:
    """Returns the text without its logs. A record's message stays only where it may be the agent's word to its user."""
    lines = [(line, _parse_record(line)) for line in text.split("\n") if not _HELP_LINK.match(line)]
    has_plain_text = any(line.strip() and not record for line, record in lines)
    kept = []
    for line, record in lines:
        if record is None:
            kept.append(line)
        elif not _is_noise(record, has_plain_text):
            kept.append(record.message)
    return "\n".join(kept).strip()


def _is_noise(record: _LogRecord, has_plain_text: bool) -> bool:
    """Returns whether a record says nothing to the user. With no plain text beside it, it may well be the answer."""
    if is_retry_notice(record.message):
        return True
    is_routine = any(name in record.level for name in ("INFO", "DEBUG", "TRACE"))
    if (is_routine or "WARN" in record.level) and _REQUEST_LOG.search(record.message):
        return True
    return has_plain_text and is_routine and not _BAD_NEWS.search(record.message)


def _parse_record(line: str) -> _LogRecord | None:
    """Reads a line as a log record. Returns None if it is not one."""
    match = _RECORD.match(line)
    if match:
        return _LogRecord(match[1].upper(), match[2])
    if len(line) > _LONGEST:
        return None
    fields = _parse_fields(line)
    level = _pop_first(fields, _LEVEL_FIELDS) or ""
    if "time" in fields:
        level = _NUMBERED_LEVELS.get(level, level)
    level = level.upper()
    message = _pop_first(fields, _MESSAGE_FIELDS)
    if message is None or not re.fullmatch(_LEVEL, level):
        return None
    details = {name: _summary(value) for name, value in fields.items() if not _METADATA_FIELD.fullmatch(name)}
    pairs = [f"{name}={value}" for name, value in details.items() if not _RANDOM_ID.search(value)]
    return _LogRecord(level, " ".join([message, *pairs]))


def _parse_fields(line: str) -> dict[str, Any]:
    """Returns the fields of a line of JSON or logfmt. Any other line has none."""
    if line.startswith("{"):
        data = json_or_text(line)
        return data if isinstance(data, dict) else {}
    if not _LOGFMT.match(line) or _LOGFMT.sub("", line):
        return {}
    return {name: value.strip("\"'") for name, value in _LOGFMT.findall(line)}


def _pop_first(fields: dict[str, Any], names: tuple[str, ...]) -> str | None:
    """Removes the first of these fields that is there, and returns its value."""
    for name in names:
        if name in fields:
            return str(fields.pop(name))
    return None


def _summary(value: Any) -> str:
    """Returns a field's first line. Of an error object, with its stack and its request, it returns only the kind."""
    if isinstance(value, dict) and ("stack" in value or "message" in value):
        return str(value.get("type") or value.get("name") or value.get("code") or "error")
    return str(value).partition("\n")[0]
