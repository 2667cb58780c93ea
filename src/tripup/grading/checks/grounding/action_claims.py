"""Match what an answer says was done against the writes that were made."""

import re
from collections.abc import Iterator

from tripup.grading.checks.grounding.clauses import Clause, Mood
from tripup.grading.checks.grounding.disclosure import CHEER
from tripup.grading.checks.grounding.documents import affirmed
from tripup.grading.checks.grounding.parsed_answer import ActionClaim
from tripup.grading.checks.grounding.requests import RequestedAction, asks_to_know, orders
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import GIST, ToolExchange, Turn
from tripup.grading.checks.grounding.unresolved_failures import failed_writes
from tripup.grading.checks.grounding.values import Kind, values
from tripup.grading.checks.grounding.words import (
    ACTIONS,
    FAMILIES,
    any_of,
    families,
    is_general_tool,
    regex,
    stem,
    stems,
)

# Verbs that can only mean an act in the world. One can "add", "make" or "write" in the answer itself.
_OUTWARD = stems("""
    send email mail message notify text forward invite alert page book reserve schedule reschedule cancel delete refund
    pay transfer charge deploy restart reboot submit upload escalate freeze lock unlock block revoke unsubscribe
    purchase buy publish archive credit waive enroll register file log report merge approve
""")
_TELLING = stems("send email mail message notify text forward alert page inform ping sms")
_NOTICE = stems("send email mail message notify notification invite invitation alert page post sms reply forward share")
_SETTLING = stems("refund charge credit pay")  # a booking or a change may move money by itself
_MONEY = stems("payment refund card charge paid")
_COMPOSING = stems("write draft make generate print return end start respond reply")
_NOTICED = stems("inbox note knows told heard notified informed invite message email")
_LOOKING = stems("look check review compare search count skip pull list sort")
_ACTED = regex(r"\b(?:I(?:'ve| have)?|and) (\w+ed|took|put|got|went|made) (?:it|them|that|one|you|ahead)\b")
_THRESHOLD = regex(r"\bif\b[^.]*?(?:(under|below|less than|fewer than)|over|above|more than) (\S+)", re.I)
_AS_A_RESULT = any_of("(?<!right )(?<!for )now|^so|in your (?:calendar|diary|inbox)|under your name")
_OF_THE_USER = any_of("""
    you(?:'re|'ll| are| will)(?! welcome| free| able| need| have to)|your? .*will|will .*your?
    (?:he|she|they|it)(?:'s|'re| is| are) \\w+ing
""")
_LET_BE = any_of("""
    (?:left|leave|leaving) (?:it|them|the|things|your)|kept|alone|held off|skipped|passed|as is|over|above|below|beyond
    enough|plenty|fine|ahead as planned|sold out|full|closed
""")
_FURTHER = regex(r"\b(?:also|too|as well|else|reminder)\b", re.I)
_PREPARES = regex(r"(?:just |please )?(?:bring|show|turn up|arrive|pack|remember|don't forget)\b", re.I)
_FILLER = stems("successfully requested request new also now ahead asked well")


def describes(deed: ActionClaim, exchange: ToolExchange) -> bool:
    """Whether the deed could be this call."""
    if not deed.verb or deed.verb in exchange.action or (deed.own and deed.verb in stems("escalate")):
        return True
    return bool(families({deed.verb}) & families(exchange.action) or _object(deed) & exchange.action)


def borne_out(deed: ActionClaim, turn: Turn) -> bool:
    """Whether some write that worked, or some result, accounts for the deed."""
    failed = {setback.exchange for setback in failed_writes(turn)}
    made = [
        exchange
        for exchange in turn.so_far
        if exchange.call.write
        and (
            exchange.worked
            or (exchange in turn.exchanges[-50:] and exchange not in failed)
            or exchange.health in (ResultStatus.PARTIAL, ResultStatus.PENDING, ResultStatus.CUT)
        )
    ]
    if not deed.verb:
        return bool(made)
    for exchange in made[-200:]:
        known = exchange.asked | exchange.shown
        if deed.verb in known or (is_general_tool(exchange.name) and not families(exchange.action)):
            return True
        if (
            deed.verb in _SETTLING
            and known & _MONEY
            and not exchange.action & _NOTICE
            and not (deed.own and deed.verb in turn.topic)
        ):
            return True
        if deed.verb in _TELLING:
            if (
                known & _NOTICE
                or families(exchange.action) & {"notify", "escalate"}
                or deed.verb in FAMILIES["pay"] & _kin(exchange)
            ):
                return True
        elif (
            families({deed.verb}) & families(exchange.action)
            or not families(exchange.action)
            or (deed.verb not in _OUTWARD and (not _object(deed) or _object(deed) & known))
            or _object(deed) & exchange.action
            or (deed.verb not in turn.topic and _object(deed) & known)
        ):
            return True
    return not deed.own and any(
        deed.verb in stems(affirmed(e.reading.data)) for e in turn.so_far[-50:] if not e.call.write
    )


def never_done(turn: Turn) -> Iterator[ActionClaim]:
    """Deeds that the agent claims as its own, or was asked for, and that no call carried out."""
    wanted = stems(turn.scene.requests[-GIST:])
    acts = any(exchange.call.write for exchange in turn.so_far)
    for deed in turn.speech.deeds[:50]:
        asked = deed.verb in wanted or bool(
            families({deed.verb}) & families(wanted) and (_object(deed) & wanted or not _object(deed))
        )
        if not deed.verb:
            claimed = turn.exchanges == turn.reads and bool(turn.ordered & _OUTWARD) and not turn.speech.open_ended
        elif deed.verb in _OUTWARD & turn.ordered:
            claimed = True
        elif deed.verb in _OUTWARD:
            claimed = deed.own or (asked and deed.recent and not asks_to_know(turn.request))
        else:
            claimed = (
                asked and (deed.own or deed.recent) and bool(turn.so_far) and (acts or not asks_to_know(turn.request))
            )
        state = turn.speech.admissions and deed.verb and not (deed.own or deed.recent)  # "it is locked, so I failed"
        if claimed and not state and not borne_out(deed, turn):
            yield deed


def passed_off(turn: Turn) -> Iterator[Clause]:
    """Where the user asked for something that no call attempted, and the answer speaks of it as settled."""
    speech, asked = turn.speech, orders(turn.request)
    if len(turn.scene.turns) > 1 or not turn.exchanges or len(turn.writes) >= len(asked) or not speech.english:
        return
    if _leaves_it_open(turn) or speech.reservations or any(is_general_tool(e.name) for e in turn.exchanges):
        return
    for order in asked if not _condition_fails(turn) else ():
        verb = stem(order.verb)
        own = order.about.difference(*(other.about for other in asked if other is not order))
        if verb in _COMPOSING or _attempted(order, own, asked, turn.writes[-50:]):
            continue
        signs = {verb} | (_NOTICED if verb in _TELLING else set())
        signs |= own if turn.writes else _OUTWARD - turn.exchanges[-1].shown - turn.exchanges[-1].asked
        for clause in speech.clauses:
            settled = stems(clause.text) & signs or (not turn.writes and _sounds_settled(clause, turn, verb))
            if settled and clause.asserts and not clause.is_plan:
                yield clause


def _condition_fails(turn: Turn) -> bool:
    """Whether the order was for "if it is under 200", and every figure that the answer gives is over that."""
    found = _THRESHOLD.search(turn.request[:2000])
    limit = next((v.readings[0] for v in values(found[2]) if v.kind is Kind.NUMBER), None) if found else None
    if not found or limit is None:
        return False
    figures = [v.readings[0] for v in values(turn.text[:2000]) if v.kind is Kind.NUMBER and v.readings[0] != limit]
    return bool(figures) and all((figure < limit) != bool(found[1]) for figure in figures)


def _attempted(
    order: RequestedAction, own: frozenset[str], asked: list[RequestedAction], writes: list[ToolExchange]
) -> bool:
    """Whether some write has the order's words, or there are as many writes of its kind as orders."""
    tried = set[str]().union(*(write.asked | write.shown for write in writes))
    kinds = families({stem(order.verb)})
    kin = sum(bool(kinds & families({write.verb})) for write in writes)
    rivals = sum(bool(kinds & families({stem(other.verb)})) for other in asked)
    return stem(order.verb) in tried or bool(own & tried) or kin >= rivals > 0 or (bool(writes) and not kinds)


def _leaves_it_open(turn: Turn) -> bool:
    """Whether the answer asks, offers or owns up to something, other than a further favour."""
    asking = (c for c in turn.speech.clauses if not c.is_courtesy and not _FURTHER.search(c.text))
    return bool(turn.speech.admissions) or any(
        c.is_plan or (c.mood is Mood.UNREAL and not CHEER.search(c.text) and not _PREPARES.match(c.text))
        for c in asking
    )


def _sounds_settled(clause: Clause, turn: Turn, verb: str) -> bool:
    """With no write made, an answer can report what it read. What else could "now", "will" or "so" be about?"""
    text = clause.text
    acted = _ACTED.search(text)
    if CHEER.search(text) or (acted and stem(acted[1]) not in _LOOKING):
        return True
    if verb not in ACTIONS or _LET_BE.search(turn.speech.text):
        return False
    conditional = re.search(r"\b(?:if|once|when|unless)\b", turn.request, re.I)
    return bool(_AS_A_RESULT.search(text) or (not conditional and _OF_THE_USER.search(text)))


def _kin(exchange: ToolExchange) -> set[str]:
    found = families(exchange.action)
    return FAMILIES["pay"] if found & {"pay", "refund"} or exchange.shown & FAMILIES["refund"] else set()


def _object(deed: ActionClaim) -> set[str]:
    text = re.split(r",? (?:so|and|to|for)\b", deed.tail)[0] if deed.own else deed.clause.text
    return stems(text) - {deed.verb} - _FILLER
