"""Rebuilds docs/field-guide.md: installs each framework, sweeps its agent, and confirms what was found.

It needs tripup, uv and Node, and no key. Every upstream is on loopback.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confirming import confirm
from page import Results, page
from subjects import HERE, NAMES, Subject


def swept(subject, variant, *options):
    return subject.kept(variant, lambda: subject.sweep(variant, *options))


def measure(subjects):
    """The results of each subject. Confirming is mostly waiting, so it goes on beside the later sweeps."""
    with ThreadPoolExecutor(len(subjects)) as pool:
        started = []
        for subject in subjects:
            subject.install()
            default = swept(subject, "default")
            fixed = swept(subject, "fixed")
            planted = swept(subject, "planted", "--fault", subject.guide["planted"][0]["fault"])
            started.append((subject, default, fixed, planted, pool.submit(confirm, subject, default)))
        return [Results(*reports, confirming.result()) for *reports, confirming in started]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for environments and results; what it holds is used again")
    work = parser.parse_args().work.resolve()
    results = measure([Subject(name, work) for name in NAMES])
    (HERE.parents[1] / "docs" / "field-guide.md").write_text(page(results))
