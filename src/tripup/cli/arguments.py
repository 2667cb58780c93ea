"""The arguments and the kinds of value that several commands share, so that each reads the same everywhere."""

import argparse
import math
from typing import Any


class _AfterDashes(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        setattr(namespace, self.dest, values[1:] if values[:1] == ["--"] else values)


def add_command(parser: argparse.ArgumentParser, about: str, metavar: str = "COMMAND") -> None:
    """`args.command`: all the words after `--`."""
    parser.add_argument("command", metavar=metavar, nargs=argparse.REMAINDER, action=_AfterDashes, help=about)


def add_json_option(parser: argparse.ArgumentParser, action: str | type[argparse.Action] = "store") -> None:
    about = "as JSON (default: standard output)"
    parser.add_argument("--json", metavar="FILE", nargs="?", const="-", action=action, help=about)


def whole(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'give a whole number from 1, not "{text}"')
    return int(text)


def from_zero(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f'give a whole number from 0, not "{text}"')
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'give a number of seconds above 0, not "{text}"')


def share(text: str) -> float:
    try:
        if 0 <= (value := float(text[:-1]) / 100 if text.endswith("%") else float(text)) <= 0.95:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'give a share from 0 to 95%, such as 20% or 0.2, not "{text}"')


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f'give a port up to 65535, or 0 for any free one, not "{text}"')
    return int(text)
