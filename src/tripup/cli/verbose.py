"""The `--verbose` option."""

import argparse
import logging
from typing import Any

from tripup.core.log import LOGGER
from tripup.core.text import printable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(f"debug     {record.getMessage()}")  # it may quote the agent, whose text must stay text


class _StartLogging(argparse.Action):
    def __call__(self, *_: Any, **__: Any) -> None:
        handler = logging.StreamHandler()
        handler.setFormatter(_Formatter())
        LOGGER.handlers = [handler]
        LOGGER.setLevel(logging.DEBUG)


def add_verbose_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--verbose`, which turns the debug log on as soon as it is parsed."""
    described = "log each call and connection on standard error: what was replayed, missed or contained"
    parser.add_argument("--verbose", action=_StartLogging, nargs=0, help=described)
