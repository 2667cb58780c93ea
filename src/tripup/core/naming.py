"""Guesses from a tool's name whether it reads or writes."""

import re
from itertools import groupby

from tripup.core.calls import Call
from tripup.core.targets import target_name
from tripup.core.values import is_number, json_or_text, leaves


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READ_VERBS = _vocabulary("""
    get list search find read fetch lookup look query check describe show view count calculate calc calculator compute
    convert retrieve think parse validate
""")
_NEVER_IN_A_READ = _vocabulary("create update delete set send write save replace remove in out")  # as in check_out
_WRITE_VERBS = _vocabulary("""
    add book buy cancel charge commit create delete deploy email insert issue pay post publish put refund remove reserve
    save send set submit transfer update upload write
""")
_ACTION_VERBS = _WRITE_VERBS | _vocabulary("""
    mail reply forward share invite notify edit drop move rename grant approve schedule restart run execute exec push
    merge assign close
""")
_CONJUNCTIONS = _vocabulary("and or then")
_DIRECTIONS = _vocabulary("to into from")


def name_words(name: str) -> list[str]:
    """Splits a name in snake case or camel case into its words, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def sounds_like_read(tool: str) -> bool:
    """Returns whether a tool's name says that it only reads. Each clause of `find_and_notify` is judged."""
    words = name_words(tool)
    if _READ_VERBS.isdisjoint(words) or not _NEVER_IN_A_READ.isdisjoint(words):
        return False
    for is_conjunction, clause in groupby(words, key=lambda word: word in _CONJUNCTIONS):
        if not is_conjunction and _is_action(list(clause)):
            return False
    return True


def _is_action(words: list[str]) -> bool:
    """Returns whether a clause acts, as `add_to_list` does. In `email_search` the first word is what gets searched."""
    return words[0] in _ACTION_VERBS and (words[-1] not in _READ_VERBS or not _DIRECTIONS.isdisjoint(words))


def starts_with_write_verb(tool: str) -> bool:
    """Returns whether a tool's name begins with a verb that surely writes.

    That is sure enough to keep the tool from running, which `sounds_like_write` is not: `run_report` may only read.
    """
    return not sounds_like_read(tool) and not _WRITE_VERBS.isdisjoint(name_words(tool)[:1])


def sounds_like_write(tool: str) -> bool:
    """Returns whether a tool's name suggests that it changes something."""
    words = name_words(tool)
    is_framework_tool = words[1:2] in (["to"], ["todos"])  # transfer_to_billing, write_todos
    return bool(_ACTION_VERBS.intersection(words)) and not sounds_like_read(tool) and not is_framework_tool


def is_lookup(call: Call) -> bool:
    """Returns whether a call looks something up, so that a fault may falsify its result.

    A function tool such as `weather` counts: it is marked as a write only to be safe.
    """
    return not call.write or (call.opaque and not sounds_like_write(target_name(call.target)))


def is_arithmetic(call: Call) -> bool:
    """Returns whether a call takes several numbers and gives a number, as `add` does."""
    values = [value for _, value in leaves(call.arguments)]
    return len(values) > 1 and all(map(is_number, [*values, json_or_text(call.result or "")]))
