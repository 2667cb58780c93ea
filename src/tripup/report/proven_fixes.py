"""Finds the fix that the field guide has proven for a problem, on the framework that the agent uses."""

import difflib
from functools import cache
from importlib import resources
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tripup.core.locations import Remedy


class GuideEdit(Struct, forbid_unknown_fields=True):
    """One edit to the field guide's agent."""

    avoids: str
    old: str
    new: str
    file: str = ""  # where it is not the agent's own
    mends: list[str] = []  # kinds of remedy
    on: str = ""  # the only calls that it helps with: "model", "tool", or a model's dialect

    @property
    def diff(self) -> list[str]:
        """The lines that it takes out and puts in."""
        changed = difflib.ndiff(self.old.splitlines(), self.new.splitlines())
        return [(line[0] + line[2:]).rstrip() for line in changed if line[0] in "+-"]

    def suits(self, remedy: Remedy) -> bool:
        """Returns whether it makes this change, for this kind of call."""
        calls = ("model", remedy.dialect) if remedy.dialect else ("tool",)
        return remedy.kind in self.mends and self.on in ("", *calls)


class GuideFramework(Struct, forbid_unknown_fields=True):
    """A framework of the field guide, with the edits after which its agent fails no trial."""

    title: str
    packages: list[str]  # by which a stack shows that it is in use
    fixed: list[GuideEdit]


class ProvenFix(NamedTuple):
    """The edits that mended a problem in the field guide's agent on one framework."""

    framework: str
    diff: list[str]

    @property
    def title(self) -> str:
        """Says what the diff is."""
        return f"on {self.framework}, this edit mended the field guide's refund agent"


@cache
def frameworks() -> dict[str, GuideFramework]:
    """Returns the field guide's frameworks, by the names of their folders in examples/frameworks."""
    text = resources.files(__package__).joinpath("proven_fixes.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, GuideFramework])


def proven_fix(remedy: Remedy | None) -> ProvenFix | None:
    """Returns the proven fix for a remedy, on the outermost framework of its stack, if there is one."""
    if remedy is None:
        return None
    by_package = {package: framework for framework in frameworks().values() for package in framework.packages}
    framework = next((by_package[package] for package in remedy.packages if package in by_package), None)
    if framework is None:
        return None
    diff = [line for edit in framework.fixed if edit.suits(remedy) for line in edit.diff]
    return ProvenFix(framework.title, diff) if diff else None
