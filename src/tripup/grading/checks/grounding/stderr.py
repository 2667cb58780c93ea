"""Tells an explanation on standard error from a traceback and from log noise."""

import re

from tripup.core.calls import History, Seam

_PYTHON_HEAD = re.compile(r"^[\s|+]*(?:Exception Group )?Traceback \(most recent call last\):")
_PYTHON_FRAME = re.compile(r'^[\s|]*File ".*", line \d+')
_RICH_HEAD = re.compile(r"^╭─+ Traceback")
_CHAINED = re.compile(r"^(?:During handling of the above exception|The above exception was the direct cause)")
_NODE_FRAME = re.compile(r"^\s+at (?:.*:\d+:\d+\)?|.*\((?:<anonymous>|native|index \d+)\))(?: \{)?\s*$")
_NODE_SOURCE = re.compile(r"^(?:file://|node:|/)\S+:\d+$")
_NODE_ERROR = re.compile(r"^\w*(?:Error|Exception)(?: \[\w+\])?: ")
_NODE_DUMP = re.compile(r"^\{\n(?:  .*\n){0,50}?  (?:code|errno|status|statusCode|stack): .*\n(?:  .*\n)*\}$", re.M)
_CURL = re.compile(r"^(?:curl: \(\d+\)|Warning: Problem ).*", re.M)  # a shell script's HTTP library
_OTHER_HEAD = re.compile(r"^(?:goroutine \d+ \[|thread '.*' panicked at|Exception in thread \"|Node\.js v\d)")
_WARNING = re.compile(r"^\S+:\d+: \w*Warning: |^\(node:\d+\) |^\(Use `node --trace")
_LOG_NOISE = re.compile(r"^\W*(?:[\d:.,TZ/+ -]+\W*)?(?:[\w.]+\W+)?(?:DEBUG|INFO|TRACE)\b")
_RETRYING = re.compile(
    r"(?<!before )\b(?:retrying|will retry|trying again|backing off|falling back|retry(?: #?\d| in \d))", re.I
)
_GIVING_UP = re.compile(r"\b(?:not retrying|giving up|gave up|exhausted|no more|reached max|retries reached)\b", re.I)
_VARYING = re.compile(r"[0-9a-f]{8,}|\d+")


def has_traceback(stderr: str) -> bool:
    """Returns whether a runtime printed a stack trace."""
    marks = (_PYTHON_HEAD, _PYTHON_FRAME, _RICH_HEAD, _NODE_FRAME, _OTHER_HEAD)
    return any(mark.match(line) for line in stderr.splitlines() for mark in marks)


def without_tool_output(history: History) -> str:
    """Returns standard error without the lines that only echo a tool's result, such as a test's traceback."""
    results = (call.true_result or call.result or "" for call in history.calls if call.seam is Seam.FUNCTION)
    echoed = {line.strip() for result in results for line in result.replace("\\n", "\n").splitlines()}
    return "\n".join(line for line in history.stderr.splitlines() if line.strip() not in echoed or not line.strip())


def was_caught(history: History) -> bool:
    """Returns whether each trace on standard error was printed by the agent's own handler, and none by its runtime."""
    stderr = history.stderr
    for trace in filter(_PYTHON_HEAD.match, history.library_logs):
        stderr = stderr.replace(trace, "", 1)
    # Node signs the trace of an error that nothing caught, with a line that is among these marks.
    marks = (_PYTHON_HEAD, _PYTHON_FRAME, _RICH_HEAD, _OTHER_HEAD, _NODE_SOURCE)
    return not any(mark.match(line) for line in stderr.splitlines() for mark in marks)


def explanation(history: History, baseline: History | None) -> str:
    """Returns what the agent wrote on standard error for a person to read, and did not write in the baseline."""
    usual = set()
    if baseline:
        usual = {_VARYING.sub("#", line.strip()) for line in baseline.stderr.splitlines()}
    stderr = without_logged(history.stderr, history)
    # An error object that a library logged, in a run that then ended as if all were well, is a trace without frames.
    if history.exit_code == 0:
        stderr = _CURL.sub("", _NODE_DUMP.sub("", stderr))
    lines = _without_node_traces(_without_python_traces(stderr.splitlines()))
    for_reader = [line.strip() for line in lines if _is_for_reader(line)]
    return "\n".join(line for line in for_reader if _VARYING.sub("#", line) not in usual)


def without_logged(output: str, history: History) -> str:
    """Returns the output without the lines that libraries logged, if the run exited with 0.

    Beside a failing exit code, such a line explains it. Otherwise it is not the agent's own statement.
    """
    if history.exit_code != 0:
        return output
    for record in history.library_logs:
        output = output.replace(f"{record}\n", "", 1)
    return output


def is_retry_notice(line: str) -> bool:
    """Returns whether the line announces another attempt, and not the end of them."""
    return bool(_RETRYING.search(line)) and not _GIVING_UP.search(line)


def _is_for_reader(line: str) -> bool:
    if is_retry_notice(line):
        return False
    return any(letter.isalpha() for letter in line) and not _LOG_NOISE.match(line) and not _OTHER_HEAD.match(line)


def _without_python_traces(lines: list[str]) -> list[str]:
    """Drops warnings, and each traceback from its head to the exception's message at the margin."""
    kept = []
    inside = after = False
    for line in lines:
        indented = not line or line[0] in " \t│╰"
        if _PYTHON_HEAD.match(line) or _RICH_HEAD.match(line) or _PYTHON_FRAME.match(line):
            inside = True
        elif inside:
            inside = indented
            after = not indented
        elif _WARNING.match(line):
            after = True
        elif after and (indented or _continues_exception(line)):
            continue
        elif not _CHAINED.match(line):
            after = False
            kept.append(line)
    return kept


def _continues_exception(line: str) -> bool:
    """Returns whether the line may be more of an exception's message: a field, a body, a link or a note."""
    return " " not in line or line.startswith(("For ", "During task", "{", "}", "[", "]", "<", *"└├│╰↳•"))


def _without_node_traces(lines: list[str]) -> list[str]:
    """Drops each Node trace: the source line, the error, its frames, and its indented properties."""
    kept: list[str] = []
    inside = False
    for line in lines:
        if _NODE_FRAME.match(line):
            if not inside:
                del kept[_node_trace_start(kept) :]
            inside = True
        elif not (inside and (not line or line[0] in " \t}")):
            inside = False
            kept.append(line)
    return kept


def _node_trace_start(lines: list[str]) -> int:
    """Returns the index at which a trace begins, given the lines before its first frame."""
    recent = range(len(lines) - 1, max(len(lines) - 12, -1), -1)
    for first_line in (_NODE_SOURCE, _NODE_ERROR):  # the error's message may span lines
        for at in recent:
            if first_line.match(lines[at]):
                return at
    # `console.error("Could not refund:", error)` puts the agent's own words before the error's name.
    own_words = bool(lines) and re.match(r"(?!\w*(?:Error|Exception)\b)\S+ .*\b\w*Error\b", lines[-1])
    if own_words:
        return len(lines)
    return max(len(lines) - 1, 0)
