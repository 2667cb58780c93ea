"""Finds an agent's answer in a standard output that may also carry logs."""

import re
from collections.abc import Sequence

from tripup.core.calls import Call, History
from tripup.core.neutral import Stop
from tripup.core.text import letters_and_digits
from tripup.core.values import json_or_text
from tripup.engine.log_lines import without_logs
from tripup.protocols.loose_json import as_dict
from tripup.proxy.classify import is_for_the_answer

_VARYING = re.compile(r"[0-9a-f]{8,}|\d+")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SHORTEST = 12  # a shorter text, such as a label, turns up in any output by chance


def _last_text(calls: Sequence[Call], stdout: str) -> tuple[str, bool]:
    """The model's last words to the user, and whether it finished."""
    last = next((call for call in reversed(calls) if call.request), None)
    if last is None or (reply := last.reply) is None:
        return "", False
    text = "" if reply.tool_calls else reply.text.strip()
    if last is not calls[-1] and calls[-1].is_tool:  # what it only logged, and then acted on, was a plan
        return (
            (text, reply.stop is Stop.END)
            if letters_and_digits(text) in letters_and_digits(without_logs(stdout))
            else ("", False)
        )
    if len(reply.tool_calls) == 1:  # a framework's tool for the final answer
        given = list(as_dict(json_or_text(reply.tool_calls[0].arguments)).values())
        is_answer = len(given) == 1 and isinstance(given[0], str) and is_for_the_answer(reply.tool_calls[0].name)
        return (given[0].strip(), reply.stop is Stop.TOOL) if is_answer else ("", False)
    # A reply may hold its answer among thoughts or code, and the program then prints just that part.
    line = stdout.rpartition("\n")[2].strip()
    is_part = reply.stop is Stop.END and len(line) >= _SHORTEST and f'"{line}"' in text and text not in stdout
    return line if is_part else text, reply.stop is Stop.END


def _around(stdout: str, text: str) -> tuple[str, str] | None:
    if len(text) < _SHORTEST:
        return None
    before, found, after = stdout.rpartition(text)
    return (before, after) if found else None


def _shape(line: str) -> str:
    return _VARYING.sub("#", line.strip())


def _is_among(line: str, shapes: set[str]) -> bool:
    """A progress line, such as `[Step 2: 0.4 seconds]`, may lack the last of its usual fields."""
    shape = _shape(line)
    is_progress = "#" in shape and shape[0] + shape[-1] in ("[]", "()")
    return shape in shapes or (is_progress and any(usual.startswith(shape[:-1]) for usual in shapes))


def find_answer(stdout: str, calls: Sequence[Call], baseline: History | None) -> str:
    stdout = _ESCAPES.sub("", stdout).strip()
    text, finished = _last_text(calls, stdout)
    around = _around(stdout, text)
    if (
        around is None
        and len(text) >= _SHORTEST
        and finished
        and letters_and_digits(text) in letters_and_digits(stdout)
    ):
        return text  # wrapped or boxed for the terminal
    if baseline is None:
        return text if around else without_logs(stdout)
    usual = _around(_ESCAPES.sub("", baseline.stdout).strip(), baseline.answer) or ("", "")
    logs = {_shape(line) for part in usual for line in part.splitlines()}

    def unusual(part: str) -> str:
        return "\n".join(line for line in part.split("\n") if not line.strip() or not _is_among(line, logs))

    if around is None:
        label = usual[0].rpartition("\n")[2]
        return without_logs(unusual(stdout.replace(label, "") if label.strip() else stdout))
    # Earlier lines log what was then overcome. But a warning may well come before a text that is cut.
    before = around[0].rpartition("\n")[2] if finished else around[0]
    answer = (unusual(before) + text + unusual(around[1])).strip()
    return answer if without_logs(text) != text else without_logs(answer)  # the model may itself quote a log
