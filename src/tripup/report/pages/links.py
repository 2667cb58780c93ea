"""Makes the links between pages. The served catalog and the published site use the same flat, relative names."""

import hashlib
from collections.abc import Collection
from urllib.parse import quote


class Links:
    """Links for a site on which each run and each trial has a page of its own."""

    between_pages = True

    def run(self, run: str) -> str:
        """Returns the address of a run's page."""
        return quote(f"run-{run}.html")

    def build(self, label: str) -> str:
        """Returns the address of a build's page. A label may hold any text, so the name has a digest of it."""
        return f"build-{hashlib.sha256(label.encode(errors='replace')).hexdigest()[:12]}.html"

    def trial(self, run: str, index: int) -> str:
        """Returns the address of a trial's page."""
        return quote(f"trial-{run}-{index}.html")


class Anchors(Links):
    """Links within a single file, which holds one run and some of its timelines. Anything else gets an empty link."""

    between_pages = False

    def __init__(self, run: str, timelines: Collection[int]) -> None:
        self._run = run
        self.timelines = timelines

    def run(self, run: str) -> str:
        return ""

    def build(self, label: str) -> str:
        return ""

    def trial(self, run: str, index: int) -> str:
        if run == self._run and index in self.timelines:
            return f"#trial-{index}"
        return ""
