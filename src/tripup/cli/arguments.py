"""The arguments and the kinds of value that several commands share, so that each reads the same everywhere."""

import argparse
import math
from typing import Any

_MAX_SHARE = 0.95
_MAX_PORT = 65535


class _AfterDashes(argparse.Action):
    """An action that stores the remaining words, without the `--` before them."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if values[:1] == ["--"]:
            values = values[1:]
        setattr(namespace, self.dest, values)


def add_command(parser: argparse.ArgumentParser, about: str, metavar: str = "COMMAND") -> None:
    """Adds `args.command`, which holds all the words after `--`."""
    parser.add_argument("command", metavar=metavar, nargs=argparse.REMAINDER, action=_AfterDashes, help=about)


def add_json_option(parser: argparse.ArgumentParser, action: str | type[argparse.Action] = "store") -> None:
    """Adds `--json [FILE]`. With no file, its value is `-`, for standard output."""
    about = "as JSON (default: standard output)"
    parser.add_argument("--json", metavar="FILE", nargs="?", const="-", action=action, help=about)


def positive_int(text: str) -> int:
    """Parses a whole number from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'give a whole number from 1, not "{text}"')
    return int(text)


def non_negative_int(text: str) -> int:
    """Parses a whole number from 0."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f'give a whole number from 0, not "{text}"')
    return int(text)


def seconds(text: str) -> float:
    """Parses a finite number of seconds above 0."""
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'give a number of seconds above 0, not "{text}"')


def share(text: str) -> float:
    """Parses a share from 0 to 95%, written as `20%` or `0.2`."""
    try:
        value = float(text.removesuffix("%"))
        if text.endswith("%"):
            value /= 100
        if 0 <= value <= _MAX_SHARE:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'give a share from 0 to 95%, such as 20% or 0.2, not "{text}"')


def port(text: str) -> int:
    """Parses a port number, where 0 means any free port."""
    if not text.isdecimal() or int(text) > _MAX_PORT:
        raise argparse.ArgumentTypeError(f'give a port up to 65535, or 0 for any free one, not "{text}"')
    return int(text)
