"""Matches requests with a recording when the two were hidden with different knowledge of the secrets.

A recording may hold a value that is only now known to be a secret. Or it may have `[secret]` where this run does not
yet know one, since a value often shows what it is only in a later request.
"""

from functools import cache
from pathlib import Path

from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MARK, Masked, Masker, Rule
from tripup.store.recording.secret_forms import HIDDEN, Finder, encoded
from tripup.store.recording.secret_rules import SHORTEST
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import RecordedCall, Recording, hide_secrets_in

_CACHED_LINES = 20_000


class _HidingMasker(Masker):
    """A masker that first has the secrets hidden which are known by now."""

    def __init__(self, inner: Masker, secrets: Secrets, recorded: "_RecordedLines") -> None:
        self._inner = inner
        self._secrets = secrets
        self._recorded = recorded
        self._hidden: dict[str, str] = {}
        self._known = 0  # how many secrets `_hidden` was made with

    def add(self, rule: Rule) -> None:
        self._inner.add(rule)

    def mask(self, scope: str, lines: Lines) -> Masked:
        masked = self.mask_recorded(scope, lines)
        unknown = self._recorded.secrets_in(masked.lines)
        if not unknown:
            return masked
        for value in unknown:
            self._secrets.notice_value(value)
        return self.mask_recorded(scope, lines)

    def unhidden(self, scope: str, lines: Lines) -> Masked:
        """Masks lines with their secrets left in."""
        return self._inner.mask(scope, lines)

    def mask_recorded(self, scope: str, lines: Lines) -> Masked:
        """Masks lines, and learns nothing from them."""
        if self._known != len(self._secrets.values) or len(self._hidden) > _CACHED_LINES:
            self._known = len(self._secrets.values)
            self._hidden.clear()
        for line in lines:
            if line not in self._hidden:
                self._hidden[line] = self._secrets.hide(line)
        return self._inner.mask(scope, tuple(map(self._hidden.__getitem__, lines)))


class _RecordedLines:
    """The masked lines of the requests that were loaded, which show where their secrets stood."""

    def __init__(self, requests: list[Lines]) -> None:
        self._all = {line for lines in requests for line in lines}
        # The requests with a secret that this run has not yet made, by their number of lines.
        self._awaited: dict[int, set[Lines]] = {}
        for lines in requests:
            if any(HIDDEN in line for line in lines):
                self._awaited.setdefault(len(lines), set()).add(lines)

    def secrets_in(self, lines: Lines) -> list[str]:
        """Returns the values that stand where a recorded request, the same in all else, has `[secret]`."""
        awaited = self._awaited.get(len(lines), set())
        awaited.discard(lines)
        if not awaited or self._all.issuperset(lines):
            return []
        for recorded in awaited:
            values = _in_place_of_secrets(recorded, lines)
            if values:
                awaited.discard(recorded)
                return values
        return []


def _in_place_of_secrets(recorded: Lines, lines: Lines) -> list[str]:
    """Returns the words that make the recorded lines into these, if put in place of `[secret]`. Empty if none do."""
    values = []
    for template, line in zip(recorded, lines, strict=True):
        if template == line:
            continue
        first, *others = template.split(HIDDEN)
        if not others or not line.startswith(first) or not line.endswith(others[-1]):
            return []
        position = len(first)
        for following in others[:-1]:
            end = line.find(following, position + SHORTEST)
            if end < 0:
                return []
            values.append(line[position:end])
            position = end + len(following)
        values.append(line[position : len(line) - len(others[-1])])
    values = [value for value in values if value != HIDDEN]
    return values if all(map(_is_one_word, values)) else []


def _is_one_word(value: str) -> bool:
    return len(value) >= SHORTEST and not any(mark in value for mark in (" ", "\n", '"', MARK, HIDDEN))


class RecordingWithSecrets(Recording):
    """A recording that matches a request whichever of its secrets were known when it was recorded."""

    def __init__(self, path: Path, scenario: str, folder: Path, secrets: Secrets) -> None:
        self._secrets = secrets
        self._recorded = _RecordedLines([])
        self._loaded_text = b""  # the lines of the requests on disk
        self._loaded: list[RecordedCall] = []
        self._keys: list[str] = []  # of the loaded calls, as the facts name them
        self._checked = 0  # how many of the secrets have been looked for in that text
        super().__init__(path, scenario, folder)

    def load(self) -> None:
        super().load()
        self._loaded_text = encoded("\n".join({line for entry in self.entries for line in self.lines(entry)}))
        self._keys = [self.masker.unhidden(entry.stored.scope, self.lines(entry)).key for entry in self.entries]
        self._loaded = list(self.entries)
        self._hide_new_secrets()
        self._recorded = _RecordedLines([self.masked(entry).lines for entry in self.entries])
        self.remask()

    def reloaded(self) -> Recording:
        """Returns the recording as its file has it, less the secrets known by now. Tidying writes that back."""
        recording = _Cleaned(self.path, self._scenario, Path(self._folder), self._secrets)
        recording.load()
        return recording

    def remask(self) -> None:
        super().remask()
        self.masker: _HidingMasker = _HidingMasker(self.masker, self._secrets, self._recorded)

    def masked(self, entry: RecordedCall) -> Masked:
        return self.masker.mask_recorded(entry.stored.scope, self.lines(entry))

    def matching(self, masked: Masked) -> list[RecordedCall]:
        self._hide_new_secrets()
        return super().matching(masked)

    def _hide_new_secrets(self) -> None:
        """Indexes the calls anew if they hold a secret that was learnt since the last time."""
        secrets = self._secrets
        new = secrets.values[self._checked :]
        self._checked += len(new)
        if not new or not self._loaded_text or Finder(new).hide(self._loaded_text) == self._loaded_text:
            return
        for entry in self.entries:
            entry.stored.target = secrets.hide(entry.stored.target)
            entry.stored.arguments = secrets.hide_in(entry.stored.arguments)
        self.remask()
        keys = [self.masked(entry).key for entry in self._loaded]
        renamed = dict(zip(self._keys, keys, strict=True))
        self._keys = keys
        self.facts.order = [renamed.get(key, key) for key in self.facts.order]


class _Cleaned(Recording):
    """A recording that reads as if each known secret had been known from the start."""

    def __init__(self, path: Path, scenario: str, folder: Path, secrets: Secrets) -> None:
        self._secrets = secrets
        self._hide = cache(secrets.hide)
        super().__init__(path, scenario, folder)

    def load(self) -> None:
        super().load()
        for entry in self.entries:
            hide_secrets_in(entry.stored, self._secrets)
        self.facts.prose = self._secrets.hide_in(self.facts.prose)

    def lines(self, entry: RecordedCall) -> Lines:
        return tuple(map(self._hide, super().lines(entry)))

    def ledger_before(self, entry: RecordedCall) -> Lines:
        return tuple(map(self._hide, super().ledger_before(entry)))
