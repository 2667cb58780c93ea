"""Which tools of a trace write. A live run asks when in doubt, and a trace has to guess."""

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
_NOUN_TAILS = vocabulary("status details info history usage balance price metrics summary logs forecast rate")
_SURELY_VERBS = vocabulary("set update change delete send clear add create remove")
_ALSO_NOUNS = vocabulary("run execute open log order file report select request generate ping")


@dataclass(frozen=True)
class Kinds:
    """The user's word on which tools read and which write. For the rest, the name decides, and then the request."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()

    def is_write(self, name: str, arguments: str, request: str) -> bool:
        if fits_any(self.reads + self.writes, name, f"tool:{name}"):
            return fits_any(self.writes, name, f"tool:{name}")
        parts, asking = words(name), asks_to_know(request)
        if is_general_tool(name):
            verbs = (_names_a_write([word]) for word in words(arguments.partition(": ")[2])[:8])
            said = next((verb for verb in verbs if verb is not None), None)
        else:
            said = _names_a_write(parts)
            if said and asking and parts[0] not in {*ACTION_VERBS, "check"}:
                said = None
        return not asking if said is None or (said and parts[0] in _ALSO_NOUNS) else said


def _names_a_write(parts: list[str]) -> bool | None:
    """None if the name does not say."""
    if not parts:
        return None
    if parts[0] in _SURELY_VERBS or parts[:2] in (["check", "in"], ["check", "out"]) or parts[-1] == "checkin":
        return True
    if _looks(parts[-1]) or parts[-1] in _NOUN_TAILS:
        return False
    return next((not _looks(part) for part in parts if _looks(part) or part in ACTION_VERBS), None)


def _looks(word: str) -> bool:
    return word in _LIKELY_READS or sounds_like_read(word)
