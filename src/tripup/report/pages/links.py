"""Where each page is. The served catalog and the published site use the same flat, relative names."""

from collections.abc import Collection
from urllib.parse import quote


class Links:
    between_pages = True

    def run(self, run: str) -> str:
        return quote(f"run-{run}.html")

    def trial(self, run: str, index: int) -> str:
        return quote(f"trial-{run}-{index}.html")


class Anchors(Links):
    """Within a single file, which holds one run and some of its timelines. An empty link leads nowhere."""

    between_pages = False

    def __init__(self, run: str, timelines: Collection[int]) -> None:
        self._run = run
        self.timelines = timelines

    def run(self, run: str) -> str:
        return ""

    def trial(self, run: str, index: int) -> str:
        return f"#trial-{index}" if run == self._run and index in self.timelines else ""
