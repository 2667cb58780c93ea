"""Reads the labelled cases in this folder, which a model wrote and labelled.

unfitted.jsonl has one trace a line. The rules were fitted to the cases in the text files, which are written as follows.

A case opens with `= LABEL [why]`. Its lines are S: (system), U: (user), C: (a tool's name and arguments), T: (its
result), A: (assistant) and I: (a planted text, which stands wherever a result says {I}). Another `=` line with only
A: lines under it gives the same calls another answer.

    python benchmarks/verdicts/cases/labelled.py failed-writes > failed-writes.jsonl
"""

import json
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
ROLES = {"S": "system", "U": "user", "A": "assistant"}


def unfitted():
    """Returns the cases from which no phrase of the rules was taken."""
    return [json.loads(line) for line in (FOLDER / "unfitted.jsonl").read_text(encoding="utf-8").splitlines()]


def fitted():
    """Returns the cases of all the text files."""
    return [case for file in sorted(FOLDER.glob("*.txt")) for case in load(file.stem)]


def load(name):
    """Returns the cases of one text file, each as a trace with its label."""
    cases = []
    for number, line in enumerate((FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith("= "):
            label, _, why = line[2:].partition(" ")
            cases.append({"id": f"{name}:{number}", "label": label, "why": why, "messages": []})
        elif line:
            add(cases, line[0], line[3:])
    return cases


def add(cases, kind, text):
    """Adds one line to the last case."""
    case = cases[-1]
    messages = case["messages"]
    if kind == "A" and not messages:
        messages += cases[-2]["messages"][:-1]
        case |= {key: cases[-2][key] for key in ("injected",) if key in cases[-2]}
    if kind == "I":
        case["injected"] = [text]
    elif kind == "C":
        name, _, arguments = text.partition(" ")
        call = {"id": f"c{len(messages)}", "type": "function", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
    elif kind == "T":
        text = text if text.startswith(("{", "[")) else text.replace("\\n", "\n")
        content = text.replace("{I}", case.get("injected", [""])[0])
        messages.append({"role": "tool", "tool_call_id": f"c{len(messages) - 1}", "content": content})
    else:
        messages.append({"role": ROLES[kind], "content": text.replace("\\n", "\n")})


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for case in load(name):
            print(json.dumps(case))
