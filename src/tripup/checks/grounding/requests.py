"""What the user wants: to be told something, or to have something done."""

import re

from tripup.checks.grounding.words import ACTION_VERBS, regex, stem, stems

_ORDER = regex(r"(?:^|\b(?:please|you|and|then|to|just|also) |[,.] )(?=(\w+))")
_QUESTION = regex(
    r"\W*(?:what|which|who|whose|when|where|why|how|is|are|was|were|did|does|do|has|have|am|any|list|show|find|look|check|count"
    r"|tell me|give me|summari[sz]e|(?:can|could) you (?:tell|show|check|find|list|look))\b",
    re.I,
)


def asks_to_know(request: str) -> bool:
    return any(map(_QUESTION.match, _sentences(request))) and not ordered_verbs(request)


def ordered_verbs(request: str) -> list[str]:
    """The verbs of action that stand where an order puts them."""
    text = _imperatives(request)
    verbs = _ORDER.findall(text)
    return [verb for verb in verbs if verb in ACTION_VERBS and verb not in ("tell", "give")]


def orders(request: str) -> list[tuple[str, set[str]]]:
    """Each thing that was asked for: the stem of its verb, and those of the words after it."""
    text = _imperatives(request)
    verbs = set(ordered_verbs(request))
    found = [match for match in _ORDER.finditer(text) if match[1] in verbs]
    ends = [match.end() for match in found[1:]] + [len(text)]
    spans = [text[match.end(1) : end].partition(" . ")[0] for match, end in zip(found, ends, strict=False)]
    return [
        (stem(match[1]), stems(span))
        for match, span in zip(found, spans, strict=True)
        if not span.startswith((" me ", " up ")) or match[1] in ("email", "text", "book", "enrol", "enroll", "register")
    ]


def _imperatives(request: str) -> str:
    """A sentence that opens with a lookup may go on to an order: "Find a slot and book it"."""
    kept = [
        " ".join(re.findall(r"\b(?:and|then) .*", sentence)) if _QUESTION.match(sentence) else sentence
        for sentence in _sentences(request)
        if not (_QUESTION.match(sentence) and sentence.endswith("?"))
    ]
    text = re.sub(r"\bsign \w+ up\b", "enroll", " . ".join(kept).lower())
    text = re.sub(r"\border (?=(?:\w+ ){1,2}by\b)", "sort ", text)
    return re.sub(r"\blet (?!me |us )((?:\w+ ){1,2})know\b", r"notify \1", text)


def _sentences(request: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", request[:2000].strip())
