"""A judge on loopback that answers from files, for a large model that has no endpoint on this machine.

    python benchmarks/verdicts/served.py ANSWERS.jsonl [--unanswered REQUESTS.jsonl] -- COMMAND...

It runs the command with {judge} replaced by the value for `--judge`. Each line of ANSWERS is {"id": ..., "reply": ...},
where the id is a digest of tripup's request. A request with no answer gets a reply that is void, and is written to
REQUESTS for the model to answer. Give the command a new `--recordings` folder each time, or it will keep those.
"""

import argparse
import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tripup.demo.backend import Backend, say

MODEL = "large-model"


def request_id(instructions: str, record: str) -> str:
    """Returns the id of one request: it changes with the instructions and with the record."""
    return hashlib.sha256(f"{instructions}\n{record}".encode()).hexdigest()[:10]


class AnswerFiles:
    """Answers each request that is in the files, and notes the others."""

    def __init__(self, *files: Path) -> None:
        lines = [line for file in files if file.exists() for line in file.read_text(encoding="utf-8").splitlines()]
        self.replies = {row["id"]: row["reply"] for row in map(json.loads, lines)}
        self.unanswered: dict[str, dict[str, str]] = {}
        self.asked: list[str] = []

    def __call__(self, request: Any) -> Any:
        instructions, record = (message.text for message in request.messages)
        name = request_id(instructions, record)
        self.asked.append(name)
        if name not in self.replies:
            self.unanswered[name] = {"id": name, "instructions": instructions, "record": record}
        return say(json.dumps(self.replies.get(name, "not answered"), ensure_ascii=False))


@contextmanager
def serving(answers: AnswerFiles) -> Iterator[str]:
    """Serves the answers, and yields the value for `--judge`."""
    with Backend(answers) as backend:
        yield f"openai:{MODEL}@{backend.url}/v1"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--unanswered", type=Path, metavar="REQUESTS")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    answers = AnswerFiles(args.answers)
    with serving(answers) as judge:
        code = subprocess.run([word.replace("{judge}", judge) for word in args.command]).returncode
    print(f"{len(answers.asked)} requests, {len(answers.unanswered)} with no answer", file=sys.stderr)
    if args.unanswered:
        lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in answers.unanswered.values()]
        args.unanswered.write_text("".join(lines), encoding="utf-8")
    return code


if __name__ == "__main__":
    sys.exit(main())
