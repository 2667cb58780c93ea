"""`tripup completion` prints the lines that turn shell completion on, and then answers the shell's requests."""

import argparse
import os

from tripup.cli.main import SUMMARIES, parser_of

_SET_UP = """\
[ -z "${ZSH_VERSION-}" ] || { autoload -U +X bashcompinit && bashcompinit; }
complete -o default -C 'tripup completion --' tripup"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup completion`."""
    parser.epilog = 'In ~/.bashrc or ~/.zshrc: eval "$(tripup completion)"'
    # The shell passes some words as arguments. They are ignored, since COMP_LINE holds the whole line.
    parser.add_argument("shell_words", nargs="*", help=argparse.SUPPRESS)


def execute(args: argparse.Namespace) -> int:
    """Prints the completions when a shell asks for them, and the set-up lines otherwise."""
    line = os.environ.get("COMP_LINE")
    if line is None:
        print(_SET_UP)
        return 0
    cursor = int(os.environ.get("COMP_POINT", len(line)))
    *typed, prefix = line[:cursor].split(" ")
    before = [word for word in typed if word][1:]  # without "tripup" itself
    for word in _candidates(before, prefix):
        if word.startswith(prefix):
            print(word)
    return 0


def _candidates(before: list[str], prefix: str) -> list[str]:
    """Returns the words that may follow `before`. Given none, the shell offers files."""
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
    if prefix.startswith("-"):
        return [flag for action in actions for flag in action.option_strings]
    awaiting_value = [action for action in actions if before[-1] in action.option_strings and action.nargs != 0]
    positionals = [action for action in actions if not action.option_strings]
    return [choice for action in awaiting_value or positionals for choice in action.choices or ()]
