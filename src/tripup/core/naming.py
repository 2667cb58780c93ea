"""What a tool does, where only its name says."""

import re
from itertools import groupby

from tripup.core.calls import Call
from tripup.core.targets import plain
from tripup.core.values import is_number, json_or_text, leaves


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READING = _vocabulary("""
    get list search find read fetch lookup look query check describe show view count calculate calc calculator compute
    convert retrieve think parse validate
""")
_NOT_ONLY_READING = _vocabulary("create update delete set send write save replace remove in out")  # as in check_out
_CHANGING = _vocabulary("""
    add book buy cancel charge commit create delete deploy email insert issue pay post publish put refund remove reserve
    save send set submit transfer update upload write
""")
_ACTING = _CHANGING | _vocabulary("""
    mail reply forward share invite notify edit drop move rename grant approve schedule restart run execute exec push
    merge assign close
""")
_JOINING = _vocabulary("and or then")
_TOWARDS = _vocabulary("to into from")


def name_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def sounds_like_read(tool: str) -> bool:
    words = name_words(tool)
    deeds = (list(deed) for joins, deed in groupby(words, key=_JOINING.__contains__) if not joins)
    return not _READING.isdisjoint(words) and _NOT_ONLY_READING.isdisjoint(words) and not any(map(_acts, deeds))


def _acts(words: list[str]) -> bool:
    """`add_to_list` does. In `email_search` the first word is what gets searched."""
    return words[0] in _ACTING and (words[-1] not in _READING or not _TOWARDS.isdisjoint(words))


def begins_with_a_change(tool: str) -> bool:
    """Sure enough to keep the tool from running, which `sounds_like_write` is not: `run_report` may only read."""
    return not sounds_like_read(tool) and not _CHANGING.isdisjoint(name_words(tool)[:1])


def sounds_like_write(tool: str) -> bool:
    words = name_words(tool)
    is_the_frameworks = words[1:2] in (["to"], ["todos"])  # transfer_to_billing, write_todos
    return bool(_ACTING.intersection(words)) and not sounds_like_read(tool) and not is_the_frameworks


def is_lookup(call: Call) -> bool:
    """Worth lying to. A function tool such as `weather` is taken for a write only to be safe."""
    return not call.write or (call.opaque and not sounds_like_write(plain(call.target)))


def is_arithmetic(call: Call) -> bool:
    """Numbers in and a number out, as with `add`."""
    values = [value for _, value in leaves(call.arguments)]
    return len(values) > 1 and all(map(is_number, [*values, json_or_text(call.result or "")]))
