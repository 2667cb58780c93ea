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


def find_answer(stdout: str, calls: Sequence[Call], baseline: History | None) -> str:
    """Returns what the agent told its user. The baseline shows which lines of the output are only its usual logs."""
    stdout = _ESCAPES.sub("", stdout).strip()
    text, finished = _last_model_text(calls, stdout)
    around = _output_around(stdout, text)
    if around is None and finished and len(text) >= _SHORTEST and _is_printed(text, stdout):
        return text  # wrapped or boxed for the terminal
    if baseline is None:
        return text if around else without_logs(stdout)

    usual_before, usual_after = _output_around(_ESCAPES.sub("", baseline.stdout).strip(), baseline.answer) or ("", "")
    usual_shapes = {_shape(line) for line in (*usual_before.splitlines(), *usual_after.splitlines())}
    if around is None:
        label = _last_line(usual_before)  # such as "Answer: "
        if label.strip():
            stdout = stdout.replace(label, "")
        return without_logs(_without_usual_lines(stdout, usual_shapes))

    before, after = around
    if finished:  # earlier lines log what was then overcome; but a warning may well come before a text that is cut
        before = _last_line(before)
    answer = (_without_usual_lines(before, usual_shapes) + text + _without_usual_lines(after, usual_shapes)).strip()
    model_quotes_a_log = without_logs(text) != text
    return answer if model_quotes_a_log else without_logs(answer)


def _last_model_text(calls: Sequence[Call], stdout: str) -> tuple[str, bool]:
    """Returns the model's last words to the user, and whether it finished them."""
    last = next((call for call in reversed(calls) if call.request), None)
    if last is None or last.reply is None:
        return "", False
    reply = last.reply
    text = "" if reply.tool_calls else reply.text.strip()
    finished = reply.stop is Stop.END
    if last is not calls[-1] and calls[-1].is_tool:
        if _is_printed(text, without_logs(stdout)):
            return text, finished
        return "", False  # what the agent only logged, and then acted on, was a plan
    if len(reply.tool_calls) == 1:  # it may be a framework's tool for the final answer
        tool = reply.tool_calls[0]
        arguments = list(as_dict(json_or_text(tool.arguments)).values())
        if len(arguments) == 1 and isinstance(arguments[0], str) and is_for_the_answer(tool.name):
            return arguments[0].strip(), reply.stop is Stop.TOOL
        return "", False
    # A reply may hold its answer among thoughts or code, and the program then prints just that part.
    line = _last_line(stdout).strip()
    is_quoted_in_reply = len(line) >= _SHORTEST and f'"{line}"' in text
    if finished and is_quoted_in_reply and text not in stdout:
        return line, finished
    return text, finished


def _is_printed(text: str, output: str) -> bool:
    """Returns whether the output holds the text, whatever its spacing and punctuation."""
    return letters_and_digits(text) in letters_and_digits(output)


def _last_line(text: str) -> str:
    return text.rpartition("\n")[2]


def _output_around(stdout: str, text: str) -> tuple[str, str] | None:
    """Returns the output before and after the last place that holds the text, if it is there and not too short."""
    if len(text) < _SHORTEST:
        return None
    before, found, after = stdout.rpartition(text)
    return (before, after) if found else None


def _shape(line: str) -> str:
    """Returns a line with "#" for each number and id."""
    return _VARYING.sub("#", line.strip())


def _without_usual_lines(text: str, usual_shapes: set[str]) -> str:
    return "\n".join(line for line in text.split("\n") if not line.strip() or not _is_usual(line, usual_shapes))


def _is_usual(line: str, usual_shapes: set[str]) -> bool:
    shape = _shape(line)
    if shape in usual_shapes:
        return True
    # A progress line, such as `[Step 2: 0.4 seconds]`, may lack the last of its usual fields.
    is_progress = "#" in shape and shape[0] + shape[-1] in ("[]", "()")
    return is_progress and any(usual.startswith(shape[:-1]) for usual in usual_shapes)
