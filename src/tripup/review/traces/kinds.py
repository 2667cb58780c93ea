"""Guesses which tools of a trace write. A live run can ask the user, but a trace cannot."""

from dataclasses import dataclass

from tripup.core.naming import sounds_like_read
from tripup.core.targets import fits_any
from tripup.grading.checks.grounding.requests import asks_to_know
from tripup.grading.checks.grounding.words import ACTION_VERBS, is_general_tool, vocabulary, words

# Likely to be reads, but not so surely that a live run would call them again without asking.
_LIKELY_READS = vocabulary("""
    stat quote browse scan inspect load estimate track verify preview translate summarize summarise is has head grep
    cat ls
""")
_READ_NOUNS = vocabulary("status details info history usage balance price metrics summary logs forecast rate")
_WRITE_VERBS = vocabulary("set update change delete send clear add create remove")
_ALSO_NOUNS = vocabulary("run execute open log order file report select request generate ping")
_ARGUMENT_WORDS = 8  # how far into the arguments of a general tool, such as a shell, to look for a verb


@dataclass(frozen=True)
class ToolKinds:
    """The patterns that the user gave for tools that read, that write, and that are safe to repeat."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    idempotent: tuple[str, ...] = ()  # writes that are safe to repeat

    def is_write(self, name: str, arguments: str, request: str) -> bool:
        """Returns whether a call writes. The patterns decide first, then the tool's name, then the user's request."""
        if fits_any(self.reads + self.writes, name, f"tool:{name}"):
            return fits_any(self.writes, name, f"tool:{name}")
        parts = words(name) or [name]
        is_question = asks_to_know(request)
        if is_general_tool(name):
            guesses = (_names_a_write([word]) for word in words(arguments.partition(": ")[2])[:_ARGUMENT_WORDS])
            named_write = next((guess for guess in guesses if guess is not None), None)
        else:
            named_write = _names_a_write(parts)
            if named_write and is_question and parts[0] not in {*ACTION_VERBS, "check"}:
                named_write = None
        if named_write is None or (named_write and parts[0] in _ALSO_NOUNS):
            return not is_question
        return named_write


def _names_a_write(parts: list[str]) -> bool | None:
    """Returns whether the words of a name mean a write, or None if they do not say."""
    if not parts:
        return None
    if parts[0] in _WRITE_VERBS or parts[:2] in (["check", "in"], ["check", "out"]) or parts[-1] == "checkin":
        return True
    if _is_read_verb(parts[-1]) or parts[-1] in _READ_NOUNS:
        return False
    for part in parts:
        if _is_read_verb(part):
            return False
        if part in ACTION_VERBS:
            return True
    return None


def _is_read_verb(word: str) -> bool:
    return word in _LIKELY_READS or sounds_like_read(word)
