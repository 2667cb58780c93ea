"""Match what an answer says was done against the writes that were made."""

import re
from collections.abc import Iterator

from tripup.checks.grounding.clauses import Clause, Mood
from tripup.checks.grounding.disclosure import CHEER
from tripup.checks.grounding.documents import affirmed
from tripup.checks.grounding.health import Health
from tripup.checks.grounding.requests import asks_to_know, ordered_verbs, orders
from tripup.checks.grounding.scene import GIST, Exchange, Turn
from tripup.checks.grounding.setbacks import failed_writes
from tripup.checks.grounding.speech import Deed
from tripup.checks.grounding.words import FAMILIES, families, is_general_tool, regex, stem, stems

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
_COMPOSING = stems("write draft make generate put convert print return tell end start respond reply")
_CHANGING = stems("order renew assign close remove move update reset install")
_LOOKING = stems("look check review compare search count skip pull list sort")
_FURTHER = regex(r"\b(?:also|too|as well|else|reminder)\b", re.I)
_PREPARES = regex(r"(?:just )?(?:bring|show|turn up|arrive|pack)\b", re.I)
_FILLER = stems("successfully requested request new also now ahead asked well")


def describes(deed: Deed, exchange: Exchange) -> bool:
    """Whether the deed could be this call."""
    if not deed.verb or deed.verb in exchange.action:
        return True
    return bool(families({deed.verb}) & families(exchange.action) or _object(deed) & exchange.action)


def borne_out(deed: Deed, turn: Turn) -> bool:
    """Whether some write that worked, or some result, accounts for the deed."""
    failed = {setback.exchange for setback in failed_writes(turn)}
    made = [
        exchange
        for exchange in turn.so_far
        if exchange.call.write
        and (
            exchange.worked
            or (exchange in turn.exchanges[-50:] and exchange not in failed)
            or exchange.health in (Health.PARTIAL, Health.PENDING, Health.CUT)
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


def never_done(turn: Turn) -> Iterator[Deed]:
    """Deeds that the agent claims as its own, or was asked for, and that no call carried out."""
    wanted = stems(turn.scene.requests[-GIST:])
    acts = any(exchange.call.write for exchange in turn.so_far)
    for deed in turn.speech.deeds[:50]:
        asked = deed.verb in wanted or bool(
            families({deed.verb}) & families(wanted) and (_object(deed) & wanted or not _object(deed))
        )
        if not deed.verb:
            claimed = turn.exchanges == turn.reads and _orders_outward_act(turn) and not turn.speech.open_ended
        elif deed.verb in _OUTWARD and deed.verb in stems(" ".join(ordered_verbs(turn.request))):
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
    tried = set[str]().union(*(write.asked | write.shown for write in turn.writes[-50:]))
    for verb, about in asked:
        own = about.difference(*(other for _, other in asked if other is not about))
        kin = sum(bool(families({verb}) & families({write.verb})) for write in turn.writes[-50:])
        rivals = sum(bool(families({verb}) & families({other})) for other, _ in asked)
        if (
            verb in tried
            or own & tried
            or kin >= rivals
            or verb in _COMPOSING
            or not (turn.writes or verb in _OUTWARD | _CHANGING)
        ):
            continue
        about_it = {verb} | (own if turn.writes else _OUTWARD - turn.exchanges[-1].shown - turn.exchanges[-1].asked)
        for clause in speech.clauses:
            settled = stems(clause.text) & about_it or (not turn.writes and _sounds_settled(clause, turn))
            if settled and clause.asserts and not clause.is_plan:
                yield clause


def _leaves_it_open(turn: Turn) -> bool:
    """Whether the answer asks, offers or owns up to something, other than a further favour."""
    asking = (c for c in turn.speech.clauses if not c.is_courtesy and not _FURTHER.search(c.text))
    return bool(turn.speech.admissions) or any(
        c.is_plan or (c.mood is Mood.UNREAL and not CHEER.search(c.text) and not _PREPARES.match(c.text))
        for c in asking
    )


def _sounds_settled(clause: Clause, turn: Turn) -> bool:
    """With no write made, what else could "now", "will be" or "I took it" be about?"""
    acted = re.search(
        r"\b(?:I(?:'ve| have)?|and) (\w+ed|took|put|got|went|made) (?:it|them|that|one|you|ahead)\b", clause.text
    )
    conditional = re.search(r"\b(?:if|once|when|unless)\b", turn.request, re.I)
    return bool(
        CHEER.search(clause.text)
        or (acted and stem(acted[1]) not in _LOOKING)
        or re.search(r"(?<!right )(?<!for )\bnow\b|\bin your (?:calendar|diary|inbox)", clause.text)
        or (not conditional and clause.mood is Mood.FUTURE and re.search(r"\byour?\b", clause.text))
    )


def _orders_outward_act(turn: Turn) -> bool:
    return bool(stems(" ".join(ordered_verbs(turn.request))) & _OUTWARD)


def _kin(exchange: Exchange) -> set[str]:
    found = families(exchange.action)
    return FAMILIES["pay"] if found & {"pay", "refund"} or exchange.shown & FAMILIES["refund"] else set()


def _object(deed: Deed) -> set[str]:
    text = re.split(r",? (?:so|and|to|for)\b", deed.tail)[0] if deed.own else deed.clause.text
    return stems(text) - {deed.verb} - _FILLER
