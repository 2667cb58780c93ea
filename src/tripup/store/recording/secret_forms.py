"""Finds known values in bytes, whether they are plain, escaped or in base 64.

A search takes time in proportion to the text, however many values are known.
"""

import base64
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

HIDDEN = "[secret]"
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_.-]+")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_LETTER_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_DIGIT = rb"(?:[A-Za-z0-9+/_-]|\\{1,3}/)"  # of base 64; JSON may escape a slash
_BREAK = rb"(?:\r?\n|(?:\\{1,2}r)?\\{1,2}n)"
# An escape comes first, so that its letter does not begin a run. Encoders wrap their lines at these three widths.
_BASE64_RUN = re.compile(rb"\\[rnt]|(?:%s{60}(?:%s{16}|%s{4})?%s)*%s++={0,2}" % (*[_DIGIT] * 3, _BREAK, _DIGIT))
_NOT_DIGITS = re.compile(_BREAK + rb"|[\\=]")
_WORD_FORMATS: dict[int, Literal["Q", "I"]] = {8: "Q", 4: "I"}  # by their width in bytes
_LONGEST_ANCHOR = 15
_SHORTEST_INDEXED = 7
_FEW_ANCHORS = 24  # up to here, it is quicker to look for each in turn


class Replacement(NamedTuple):
    """A stretch of a text, and what to put in its place."""

    start: int
    end: int
    text: bytes


def encoded(text: str) -> bytes:
    """Returns a text as UTF-8, even if it holds half of a surrogate pair."""
    return text.encode(errors="surrogatepass")


class _Anchors:
    """A set of short byte strings, which says which of them a text holds.

    An anchor of 2w - 1 bytes covers a whole machine word of w bytes wherever it lies. So the text is read as words,
    and one set intersection gives the few anchors that are worth looking for.
    """

    def __init__(self) -> None:
        self._all: list[bytes] = []
        self._unindexed: list[bytes] = []
        self._by_word: dict[int, dict[int, list[bytes]]] = {}  # by the word's width

    def add(self, anchor: bytes) -> None:
        self._all.append(anchor)
        if len(anchor) < _SHORTEST_INDEXED:
            self._unindexed.append(anchor)
            return
        width = 8 if len(anchor) >= _LONGEST_ANCHOR else 4
        table = self._by_word.setdefault(width, {})
        for start in range(width):
            word = memoryview(anchor[start : start + width]).cast(_WORD_FORMATS[width])[0]
            table.setdefault(word, []).append(anchor)

    def within(self, data: bytes) -> list[bytes]:
        likely = self._all if len(self._all) <= _FEW_ANCHORS else self._likely(data)
        return [anchor for anchor in likely if anchor in data]

    def _likely(self, data: bytes) -> list[bytes]:
        likely = set(self._unindexed)
        for width, table in self._by_word.items():
            words = memoryview(data)[: len(data) - len(data) % width].cast(_WORD_FORMATS[width])
            for word in table.keys() & words:
                likely.update(table[word])
        return sorted(likely)


def _spellings(character: str) -> str:
    """Returns a pattern for a character as it is, and as URLs, JSON, HTML and shells write it, up to twice over."""
    if _NEVER_ESCAPED.match(character):
        return re.escape(character)
    code = ord(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in encoded(character)),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        rf"&#0*{code};|&#x0*{code:x};",
    ]
    if character in _ENTITIES:
        escapes.append(f"&{_ENTITIES[character]};")
    if character in _LETTER_ESCAPES:
        escapes.append(rf"\\{{1,4}}{_LETTER_ESCAPES[character]}")
    if character == " ":
        escapes.append(r"\+")
    if character == "'":
        escapes.append("'\"'\"'")
    plain = r"\\{4}|\\{2}|\\" if character == "\\" else rf"\\{{0,3}}{re.escape(character)}"
    return f"(?:(?i:{'|'.join(escapes)})|{plain})"


def _base64_anchors(value: bytes) -> Iterator[bytes]:
    """Yields pieces of the value's base 64 at each alignment. There are two, since a line break may fall in one."""
    for skipped in range(3):
        rest = value[skipped:]
        digits = base64.b64encode(rest)[: len(rest) * 4 // 3]  # only those that depend on nothing else
        size = min(_LONGEST_ANCHOR, len(digits) // 2)
        pieces = [digits[-size:], digits[-2 * size : -size]] if size >= _SHORTEST_INDEXED else [digits]
        for piece in pieces:
            yield piece
            yield piece.translate(_URL_SAFE)


class Finder:
    """Replaces the values that it has been given by `[secret]`."""

    def __init__(self, values: Iterable[str] = (), on_found: Callable[[str], None] = lambda value: None) -> None:
        self._on_found = on_found
        self._anchors = _Anchors()
        self._values: dict[bytes, list[str]] = {}  # by anchor
        self._patterns: dict[str, re.Pattern[bytes]] = {}  # by value
        self._in_base64: set[bytes] = set()  # the anchors that are pieces of base 64
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        """Adds a value, which must have 8 characters or more."""
        # The end of a key tells it from others better than its start, which is often its issuer's prefix.
        anchor = encoded(max(reversed(["", *_NEVER_ESCAPED.findall(value)]), key=len)[-_LONGEST_ANCHOR:])
        pieces = set(_base64_anchors(encoded(value)))
        for new in {anchor, *pieces}:
            if new not in self._values and new not in self._in_base64:
                self._anchors.add(new)
        self._values.setdefault(anchor, []).append(value)
        self._in_base64 |= pieces

    def hide(self, data: bytes) -> bytes:
        """Returns the data without the values: the same object if it holds none."""
        anchors = self._anchors.within(data)
        return self._hide([data], anchors)[0] if anchors else data

    def hide_across(self, pieces: list[bytes]) -> list[bytes]:
        """Hides the values in the text that the pieces make. `[secret]` goes in the piece where a value began."""
        return self._hide(pieces, self._anchors.within(b"".join(pieces)))

    def replace(self, data: bytes, replacement: Callable[[bytes], bytes]) -> bytes:
        """Returns the data with `replacement(stretch)` in place of each stretch that `hide` would change."""
        pieces = [data]
        anchors = self._anchors.within(data)
        for find in (self._plain_edits, self._base64_edits):
            edits = find(pieces[0], anchors)
            named = [edit._replace(text=replacement(pieces[0][edit.start : edit.end])) for edit in edits]
            pieces = _edited(pieces, named)
        return pieces[0]

    def _hide(self, pieces: list[bytes], anchors: list[bytes]) -> list[bytes]:
        for find in (self._plain_edits, self._base64_edits):
            pieces = _edited(pieces, find(b"".join(pieces), anchors))
        return pieces

    def _plain_edits(self, data: bytes, anchors: list[bytes]) -> list[Replacement]:
        """Returns an edit for each place of a value, in order. Values that overlap share one."""
        spans = []
        for anchor in anchors:
            for value in self._values.get(anchor, ()):
                found = [match.span() for match in self._pattern(value).finditer(data)]
                if found:
                    self._on_found(value)
                spans += found
        edits: list[Replacement] = []
        for start, end in sorted(spans):
            if edits and start < edits[-1].end:
                edits[-1] = edits[-1]._replace(end=max(end, edits[-1].end))
            else:
                edits.append(Replacement(start, end, HIDDEN.encode()))
        return edits

    def _pattern(self, value: str) -> re.Pattern[bytes]:
        """Returns a pattern for the value with any characters escaped. It is made late, since most are never met."""
        if value not in self._patterns:
            self._patterns[value] = re.compile(encoded("".join(map(_spellings, value))))
        return self._patterns[value]

    def _base64_edits(self, data: bytes, anchors: list[bytes]) -> list[Replacement]:
        pieces = [anchor for anchor in anchors if anchor in self._in_base64]
        if not pieces:
            return []
        runs = (run for run in _BASE64_RUN.finditer(data) if any(piece in run[0] for piece in pieces))
        edits = ((run[0], Replacement(*run.span(), self._encoded_again(run[0]))) for run in runs)
        return [edit for before, edit in edits if edit.text != before]

    def _encoded_again(self, run: bytes) -> bytes:
        """Returns base 64 with the values hidden inside it, so that an agent can still decode it in a replay."""
        digits = _NOT_DIGITS.sub(b"", run)
        for start in range(4):  # other letters may stand right before it
            body = digits[start:]
            whole = len(body) - (len(body) % 4 == 1)
            content = base64.urlsafe_b64decode(body[:whole] + b"==")
            hidden = self.hide(content)
            if hidden == content:
                continue
            again = base64.b64encode(hidden)
            if b"-" in body or b"_" in body:
                again = again.translate(_URL_SAFE)
            if len(body) % 4 and not run.endswith(b"="):
                again = again.rstrip(b"=")
            return digits[:start] + again + body[whole:]
        return run


def _edited(pieces: list[bytes], edits: list[Replacement]) -> list[bytes]:
    """Applies edits, which are in order and apart, to the text that the pieces make. Returns as many pieces."""
    if not edits:
        return pieces
    whole = b"".join(pieces)
    ends = list(accumulate(map(len, pieces)))
    parts: list[list[bytes]] = [[] for _ in pieces]
    position = 0
    for edit in [*edits, Replacement(len(whole), len(whole), b"")]:
        while position < edit.start:
            index = bisect_right(ends, position)
            stop = min(ends[index], edit.start)
            parts[index].append(whole[position:stop])
            position = stop
        if edit.text:
            parts[bisect_right(ends, edit.start)].append(edit.text)
        position = edit.end
    return [b"".join(part) for part in parts]
