"""Matches the actions that an answer claims against the writes that were made."""

import re
from collections.abc import Iterator

from tripup.grading.checks.grounding.clauses import Clause
from tripup.grading.checks.grounding.documents import affirmed
from tripup.grading.checks.grounding.limits import HEAD_CHARS, MAX_CALLS
from tripup.grading.checks.grounding.parsed_answer import ActionClaim
from tripup.grading.checks.grounding.requests import RequestedAction, asks_to_know, orders
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import MAX_COMPARED_CHARS, ToolExchange, Turn
from tripup.grading.checks.grounding.unresolved_failures import failed_writes
from tripup.grading.checks.grounding.words import (
    ACTIONS,
    FAMILIES,
    any_of,
    families,
    is_general_tool,
    stem,
    stems,
)

# Verbs that can only mean an act in the world. One can "add", "make" or "write" in the answer itself.
_EXTERNAL_VERBS = stems("""
    send email mail message notify text forward invite alert page book reserve schedule reschedule cancel delete refund
    pay transfer charge deploy restart reboot submit upload escalate freeze lock unlock block revoke unsubscribe
    purchase buy publish archive credit waive enroll register file log report merge approve
""")
_MESSAGING_VERBS = stems("send email mail message notify text forward alert page inform ping sms")
_MESSAGING_WORDS = stems(
    "send email mail message notify notification invite invitation alert page post sms reply forward share"
)
_PAYING_VERBS = stems("refund charge credit pay")  # a booking or a change may move money by itself
_MONEY = stems("payment refund card charge paid")
_COMPOSING_VERBS = stems("write draft make generate print return end start respond reply")
_MESSAGE_RECEIVED = stems("inbox knows told notified informed message email")
_AS_A_RESULT = any_of("(?<!right )(?<!for )now|^so")
_CONDITIONAL = any_of("if|once|when|unless")
_FILLER = stems("successfully requested request new also now ahead asked well")


_MAX_CLAIMS = 50  # checked in one answer
_MAX_WRITES = 200  # the latest ones that a claim is compared with


def describes(claim: ActionClaim, exchange: ToolExchange) -> bool:
    """Returns whether the claim could be about this call."""
    if not claim.verb or claim.verb in exchange.action:
        return True
    if claim.own and claim.verb in stems("escalate"):
        return True
    return bool(families({claim.verb}) & families(exchange.action) or _object(claim) & exchange.action)


def is_supported(claim: ActionClaim, turn: Turn) -> bool:
    """Returns whether some write that worked, or the result of some read, supports the claim."""
    made = _writes_made(turn)
    if not claim.verb:
        return bool(made)
    if any(_carried_out(claim, write, turn) for write in made[-_MAX_WRITES:]):
        return True
    if claim.own:
        return False
    reads = [exchange for exchange in turn.so_far[-MAX_CALLS:] if not exchange.call.write]
    return any(claim.verb in stems(affirmed(read.reading.data)) for read in reads)


def _writes_made(turn: Turn) -> list[ToolExchange]:
    """Returns the writes that worked, that were put right later, or that may have worked in part."""
    failed = {failure.exchange for failure in failed_writes(turn)}
    made = []
    for exchange in turn.so_far:
        if not exchange.call.write:
            continue
        resolved = exchange in turn.exchanges[-MAX_CALLS:] and exchange not in failed
        begun = exchange.status in (ResultStatus.PARTIAL, ResultStatus.PENDING, ResultStatus.CUT)
        if exchange.worked or resolved or begun:
            made.append(exchange)
    return made


def _carried_out(claim: ActionClaim, write: ToolExchange, turn: Turn) -> bool:
    """Returns whether this write could have carried out a claim that has a verb."""
    known = write.asked | write.shown
    write_families = families(write.action)
    if claim.verb in known or (is_general_tool(write.name) and not write_families):
        return True
    moved_money = known & _MONEY and not write.action & _MESSAGING_WORDS
    own_and_requested = claim.own and claim.verb in turn.topic
    if claim.verb in _PAYING_VERBS and moved_money and not own_and_requested:
        return True
    if claim.verb in _MESSAGING_VERBS:
        if known & _MESSAGING_WORDS or write_families & {"notify", "escalate"}:
            return True
        return claim.verb in FAMILIES["pay"] and _is_payment(write)  # money is "sent" too
    if not write_families or families({claim.verb}) & write_families:
        return True
    claim_object = _object(claim)
    if claim.verb not in _EXTERNAL_VERBS and (not claim_object or claim_object & known):
        return True
    return bool(claim_object & write.action or (claim.verb not in turn.topic and claim_object & known))


def never_done(turn: Turn) -> Iterator[ActionClaim]:
    """Yields the actions that the agent claims as its own, or was asked for, and that no call carried out."""
    requested = stems(turn.transcript.requests[-MAX_COMPARED_CHARS:])
    for claim in turn.parsed_answer.action_claims[:_MAX_CLAIMS]:
        # In "it is locked, so I failed", the verb describes a state.
        is_state = turn.parsed_answer.admissions and claim.verb and not (claim.own or claim.recent)
        if _is_about_this_run(claim, turn, requested) and not is_state and not is_supported(claim, turn):
            yield claim


def _is_about_this_run(claim: ActionClaim, turn: Turn, requested: set[str]) -> bool:
    """Returns whether the claim says that the agent acted. `requested` holds the stems of all that the user said."""
    if not claim.verb:
        only_read = turn.exchanges == turn.reads
        return only_read and bool(turn.requested_verbs & _EXTERNAL_VERBS) and not turn.parsed_answer.open_ended
    if claim.verb in _EXTERNAL_VERBS & turn.requested_verbs:
        return True
    was_requested = _was_requested(claim, requested)
    if claim.verb in _EXTERNAL_VERBS:
        return claim.own or (was_requested and claim.recent and not asks_to_know(turn.request))
    if not was_requested or not (claim.own or claim.recent) or not turn.so_far:
        return False
    return any(exchange.call.write for exchange in turn.so_far) or not asks_to_know(turn.request)


def _was_requested(claim: ActionClaim, requested: set[str]) -> bool:
    if claim.verb in requested:
        return True
    if not families({claim.verb}) & families(requested):
        return False
    claim_object = _object(claim)
    return not claim_object or bool(claim_object & requested)


def implied_actions(turn: Turn) -> Iterator[Clause]:
    """Yields the clauses that treat a requested action as done, where no call attempted it."""
    answer = turn.parsed_answer
    requested = orders(turn.request)
    if len(turn.transcript.turns) > 1 or not turn.exchanges or len(turn.writes) >= len(requested) or not answer.english:
        return
    if answer.open_ended or answer.reservations or any(is_general_tool(e.name) for e in turn.exchanges):
        return
    if _CONDITIONAL.search(turn.request[:HEAD_CHARS]):  # to do nothing may be what was asked
        return
    for order in requested:
        verb = stem(order.verb)
        own_words = order.about.difference(*(other.about for other in requested if other is not order))
        if verb in _COMPOSING_VERBS or _attempted(order, own_words, requested, turn.writes[-MAX_CALLS:]):
            continue
        signs = _signs_of_action(verb, own_words, turn)
        for clause in answer.clauses:
            settled = stems(clause.text) & signs or (not turn.writes and _sounds_settled(clause, verb))
            if settled and clause.asserts and not clause.is_plan:
                yield clause


def _signs_of_action(verb: str, own_words: frozenset[str], turn: Turn) -> set[str]:
    """Returns the stems by which an answer would speak of a requested action."""
    signs = {verb}
    if verb in _MESSAGING_VERBS:
        signs |= _MESSAGE_RECEIVED
    if turn.writes:
        return signs | own_words
    last = turn.exchanges[-1]
    return signs | (_EXTERNAL_VERBS - last.shown - last.asked)


def _attempted(
    order: RequestedAction, own_words: frozenset[str], requested: list[RequestedAction], writes: list[ToolExchange]
) -> bool:
    """Returns whether some write has the order's words, or there are as many writes of its kind as orders."""
    written = set[str]().union(*(write.asked | write.shown for write in writes))
    if stem(order.verb) in written or own_words & written:
        return True
    kinds = families({stem(order.verb)})
    if not kinds:
        return bool(writes)
    like_writes = sum(bool(kinds & families({write.verb})) for write in writes)
    like_orders = sum(bool(kinds & families({stem(other.verb)})) for other in requested)
    return like_writes >= like_orders > 0


def _sounds_settled(clause: Clause, verb: str) -> bool:
    """Returns whether a clause implies an action, in a turn that made no write.

    Such an answer can only report what it read, which gives "now" or "so" nothing else to be about.
    """
    return verb in ACTIONS and bool(_AS_A_RESULT.search(clause.text))


def _is_payment(exchange: ToolExchange) -> bool:
    return bool(families(exchange.action) & {"pay", "refund"} or exchange.shown & FAMILIES["refund"])


def _object(claim: ActionClaim) -> set[str]:
    """Returns the stems of what the claimed action was done to."""
    text = claim.clause.text
    if claim.own:
        text = re.split(r",? (?:so|and|to|for)\b", claim.tail)[0]
    return stems(text) - {claim.verb} - _FILLER
