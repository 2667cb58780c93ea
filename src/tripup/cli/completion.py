"""`tripup completion`: the line that turns completion on, and the answers that the shell then asks for."""

import argparse
import os

from tripup.cli.main import SUMMARIES, parser_of

_SET_UP = """\
[ -z "${ZSH_VERSION-}" ] || { autoload -U +X bashcompinit && bashcompinit; }
complete -o default -C 'tripup completion --' tripup"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'In ~/.bashrc or ~/.zshrc: eval "$(tripup completion)"'
    parser.add_argument("asked", nargs="*", help=argparse.SUPPRESS)  # the shell passes these; the line says more


def execute(args: argparse.Namespace) -> int:
    if (line := os.environ.get("COMP_LINE")) is None:
        print(_SET_UP)
        return 0
    *before, begun = line[: int(os.environ.get("COMP_POINT", len(line)))].split(" ")
    for word in _candidates(list(filter(None, before))[1:], begun):
        if word.startswith(begun):
            print(word)
    return 0


def _candidates(before: list[str], begun: str) -> list[str]:
    """With none, the shell offers files."""
    if not before:
        return list(SUMMARIES)
    if before[0] not in SUMMARIES or "--" in before:
        return []
    if before[-1] == "--fault":
        from tripup.core.registry import load_all
        from tripup.faults.base import FAULTS

        load_all()
        return sorted(FAULTS)
    actions = parser_of(before[0])._actions
    if begun.startswith("-"):
        return [flag for action in actions for flag in action.option_strings]
    named = [action for action in actions if before[-1] in action.option_strings and action.nargs != 0]
    wanted = named or [action for action in actions if not action.option_strings]
    return [choice for action in wanted for choice in action.choices or ()]
