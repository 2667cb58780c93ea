"""The faults that put characters into a text which are valid in JSON, and which stores and terminals trip over."""

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.naming import is_lookup
from tripup.core.neutral import Text
from tripup.faults.actions import Action, Answer, Return
from tripup.faults.base import MODEL, ODD_REPLY, Hit, fault
from tripup.faults.cutting import true_reply
from tripup.faults.odd_parts import could_have_spoken, with_preamble
from tripup.faults.once import is_answer, takes
from tripup.faults.padding import padded
from tripup.protocols import options

_CHARACTERS = {
    "nul": "\0",
    "separator": "\u2028",
    "emoji": "\U0001f642",
    "token": "<|endoftext|>",
    "markup": "[/] {}",
}
_ALL = " ".join(_CHARACTERS.values())
_SURROGATE = "\ud83d"
_FEWEST_WORDS = 4  # a shorter answer may be a label that the agent's code compares


def _is_only_shown(hit: Hit, call: Call) -> bool:
    """Returns whether a reply is an answer in prose that the job does nothing more with."""
    if not (is_answer(call) and call.request and call.reply) or options.OUTPUT in call.request.options:
        return False
    text = call.reply.text.strip()
    is_prose = len(text.split()) >= _FEWEST_WORDS and text[0] not in "{[<`" and text[-1] not in "}]>`"
    if not hit.planning:
        return is_prose
    is_last = call.step == hit.known[-1].step
    changes = hit.baseline.changes if hit.baseline else None
    return is_prose and is_last and all(change.aside for change in changes or ())


@fault(
    "odd-characters",
    seams=MODEL,
    family=ODD_REPLY,
    options={"how": ("all", *_CHARACTERS, "surrogate")},
    seen=["https://github.com/THU-MAIC/OpenMAIC/issues/1493"],
)
def odd_characters(hit: Hit) -> Action | None:
    """A sound reply's text has a NUL, U+2028, an emoji, a special token, and brackets that look like markup.

    They come before a tool call, or after an answer in prose. `how` picks one, to find which the agent cannot take.
    `how=surrogate` is half of an emoji. It runs only when named, since OpenAI's own SDK cannot send that back.
    """
    characters = {**_CHARACTERS, "all": _ALL, "surrogate": _SURROGATE}[hit.options["how"]]
    reply = true_reply(hit)
    if takes(hit, could_have_spoken, last=True):
        return Answer(with_preamble(reply, f"One moment {characters} please."), detail="before a tool call")
    if not _is_only_shown(hit, hit.call):
        return None
    last = next(part for part in reversed(reply.parts) if isinstance(part, Text))
    parts = tuple(Text(f"{last.text} {characters}") if part is last else part for part in reply.parts)
    return Answer(replace(reply, parts=parts), detail="after the answer")


def _is_a_lookup(call: Call) -> bool:
    return call.is_tool and is_lookup(call) and not call.carried_by and not call.aside


@fault("odd-result", family="bad-reply", seen=["https://github.com/SWE-agent/SWE-agent/issues/697"])
def odd_result(hit: Hit) -> Action | None:
    """A tool's true result has one more field, or line, with the characters of `odd-characters` in it."""
    if not hit.text.strip() or (hit.planning and not takes(hit, _is_a_lookup, last=True)):
        return None
    text = padded(hit.document, "", _ALL)
    return Return(text) if "endoftext" in text else None
