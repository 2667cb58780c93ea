"""Reads what the user wants: to be told something, or to have something done."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tripup.grading.checks.grounding.limits import HEAD_CHARS
from tripup.grading.checks.grounding.words import ACTION_VERBS, COMMON, regex, stem, stems, vocabulary

_ORDER = regex(r"(?:^|\b(?:please|you|and|then|to|just|also|so) |[,.:;] )(?=(\w+))")
# There is no end to the verbs of action, so any word counts that opens an order and has an object after it.
_ANY_ORDER = regex(
    r"(?:^|\b(?:please|(?:can|could|would) you|need you to|and|then) |\. )"
    r"(?=([a-z]+)(?<!ed)(?<!ly)(?<!ing)(?<![^s]s)(?<!ment)(?<!ion) (?:the|my|our|his|her|their|him|them|it|all|us)\b)"
)
# Orders that the answer itself carries out.
_IN_WORDS = vocabulary("""
    check find look show list tell give get pull search see read count compare calculate compute work sum total convert
    explain describe summarize summarise translate suggest recommend help rank sort name identify review analyze analyse
    estimate verify confirm track fetch retrieve break walk plan pick choose split figure scan test diagnose quote price
    let keep use say answer thank thanks average audit inspect outline recap rewrite proofread mention include follow
    today tomorrow yesterday since because while where whether given per via multiply divide subtract round provide
""")
_OF_THE_ANSWER = regex(r"add up|remind me wh|(?:update|make|write|draft|print|run) me\b")
_QUESTION = regex(
    r"\W*(?:(?:hi|hello|hey|please|and|also|so|ok|okay),? )*"
    r"(?:what|which|who|whose|when|where|why|how|is|are|was|were|did|does|do(?! (?:the|all|what|as|it|this|every\w*)\b)"
    r"|has|have|am|any\w*|will|list|show|find|look|check|count|tell me|give me|summari[sz]e"
    r"|(?:can|could) you (?:tell|show|check|find|list|look))\b",
    re.I,
)


@dataclass(frozen=True)
class RequestedAction:
    """An action that a request orders."""

    verb: str  # as it was written
    about: frozenset[str]  # the stems of the words after it


def asks_to_know(request: str) -> bool:
    """Returns whether the request asks a question, and orders no action."""
    return any(map(_QUESTION.match, _sentences(request))) and not ordered_verbs(request)


def statements(text: str) -> list[str]:
    """Returns the sentences in which the user tells how things are."""
    sentences = re.split(r"(?<=[.!?])\s+|\n", text)
    return [s for s in sentences if not _QUESTION.match(s) and not re.search(r"\?|\b(?:if|whether|sure|that)\b", s)]


def ordered_verbs(request: str) -> set[str]:
    """Returns the stems of the verbs of action that stand where an order puts them."""
    return {stem(order.verb) for order in orders(request)}


@lru_cache(maxsize=16)
def orders(request: str) -> list[RequestedAction]:
    """Returns the actions that the request orders, without those that the answer itself carries out."""
    text = _imperatives(request)
    known = [found for found in _ORDER.finditer(text) if found[1] in ACTION_VERBS]
    others = [found for found in _ANY_ORDER.finditer(text) if found[1] not in ACTION_VERBS | COMMON]
    verbs = sorted({found.span(1) for found in (*known, *others) if found[1] not in _IN_WORDS})
    ends = [start for start, _ in verbs[1:]] + [len(text)]
    spans = [(text[start:end], text[end:last]) for (start, end), last in zip(verbs, ends, strict=False)]
    return [
        RequestedAction(verb, frozenset(stems(rest.partition(" . ")[0])))
        for verb, rest in spans
        if not _OF_THE_ANSWER.match(verb + rest)
    ]


def _imperatives(request: str) -> str:
    """Returns the parts of a request that may hold orders, in lower case, with "tell Ann" as "notify Ann".

    A sentence that opens with a lookup may go on to an order: "Find a slot and book it".
    """
    kept = []
    for sentence in _sentences(request):
        if not _QUESTION.match(sentence):
            kept.append(sentence)
        elif not sentence.endswith("?"):
            kept.append(" ".join(re.findall(r"\b(?:and|then) .*", sentence)))
    text = " . ".join(kept).lower()
    return re.sub(r"\b(?:let|tell) (?!me |us )((?:\w+ ){1,2})(?:know\b)?", r"notify \1", text)


def _sentences(request: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", request[:HEAD_CHARS].strip())
