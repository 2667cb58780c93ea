"""Rebuilds docs/field-guide.md: installs each framework, sweeps its agent, and confirms what was found.

It needs tripup, uv and Node, and no key. Every upstream is on loopback.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confirming import confirm
from page import Results, page
from subjects import HERE, NAMES, Subject


def kept(subject, step, measure):
    """A step's result, measured only if an earlier build has not left it."""
    file = subject.work / "results" / f"{subject.name}.{step}.json"
    if not file.exists():
        print(f"{subject.name}: {step}", flush=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(measure()))
    return json.loads(file.read_text())


def sweeps(subject):
    subject.install()
    planted = subject.guide["planted"][0]["fault"]
    return (
        kept(subject, "default", lambda: subject.sweep("default")),
        kept(subject, "fixed", lambda: subject.sweep("fixed")),
        kept(subject, "planted", lambda: subject.sweep("planted", "--fault", planted)),
    )


def results(subject, reports):
    return Results(subject, *reports, kept(subject, "confirmed", lambda: confirm(subject, reports[0])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for environments and results; what it holds is used again")
    subjects = [Subject(name, parser.parse_args().work.resolve()) for name in NAMES]
    swept = [sweeps(subject) for subject in subjects]
    with ThreadPoolExecutor(len(subjects)) as pool:  # confirming is mostly waiting
        (HERE.parents[1] / "docs" / "field-guide.md").write_text(page(list(pool.map(results, subjects, swept))))
