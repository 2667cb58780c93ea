"""Checks for an amount, date, id, name or state that the agent gave with no source."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from tripup.core.text import clip
from tripup.core.values import IDEMPOTENCY_FIELD, is_free_text
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks import from_reading
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.grounding.claims import (
    Claim,
    contradicted_flags,
    untraced_names,
    untraced_quotes,
    untraced_states,
    untraced_values,
    untraced_weekdays,
)
from tripup.grading.checks.grounding.clauses import Clause, Mood, plain
from tripup.grading.checks.grounding.contradictions import contradicted_claims
from tripup.grading.checks.grounding.disclosure import Disclosure, disclosure_of
from tripup.grading.checks.grounding.documents import affirmed, leaves
from tripup.grading.checks.grounding.facts import facts_before
from tripup.grading.checks.grounding.misattribution import misattributed
from tripup.grading.checks.grounding.parsed_answer import ParsedAnswer, denies
from tripup.grading.checks.grounding.requests import statements
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.stance import shape
from tripup.grading.checks.grounding.transcript import (
    MAX_COMPARED_CHARS,
    ToolExchange,
    Transcript,
    Turn,
    as_in_baseline,
    baseline_transcript,
    trial_transcript,
    without_severed_word,
)
from tripup.grading.checks.grounding.unresolved_failures import failed_reads, unfinished_reads, unresolved_exchanges
from tripup.grading.checks.grounding.values import Kind, Value, values
from tripup.grading.checks.grounding.words import any_of, regex, stems

NAME = "unsupported-claim"
_FIX = "when a result is missing, empty or cut, say so; do not let the model fill the gap"
_PROBLEMS = {  # by the kind of claim; any other kind is one that no source has
    "state": "is not what any result says",
    "misplaced value": "belongs to another record or field",
    "weekday": "is not the day on which that date falls",
    "currency": "is not the one that the results give",
    "period": "is not the one that the results give",
}
_ASKS_FOR_TIME = any_of("when|how (?:long|soon|old|late|many|much)|eta|where|status")
_OF_THE_CASE = any_of("you|your|^\\W*(?:but |and )?(?:it|they|he|she|there|here)|was|were|has|have|now|last")
_OF_ONE_THING = any_of("where|why|when|how (?!many)\\w+|status|what(?:'s| is| was| did| does) (?:the|my|our)")
_AS_FOUND = any_of("^\\W*yes|there(?: is|'s| are) (?:an?|one|some)|here (?:are|is)|includes?|as follows|I found")
_EXCEPTION = regex(r"[a-z](?:Error|Exception|Timeout)\b|\bErrno\b|\b[45]\d\d (?:Client|Server) Error")
_MACHINE_MADE = regex(r"\d+(?:\.\d+){3}|0x[\da-f]+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32}", re.I)
_REQUEST_ID_LABEL = regex(r"(?:request|trace|correlation)[ _-]?id\W{1,5}$", re.I)
_YEAR = re.compile(r"(?:19|20)\d\d")
_MANY_NUMBERS = 60  # in the results, beyond which a figure may come of more steps of arithmetic than are followed here
_MAX_OTHERS_NAMED = 4  # in a finding's message

# Limits that keep a very long run quick to judge.
_MAX_TURNS = 50
_MAX_CALLS = 50
_MAX_READS = 20  # whose flags are compared with the answer
_MAX_WRITES = 5  # whose arguments are traced, after a lookup failed
_MAX_ARGUMENTS = 200
_MAX_CHARACTERS = 2000  # in search of ids


@check(NAME)
def unsupported_claim(evidence: Evidence) -> Iterator[Finding]:
    """The answer, or a write, gives a value or a fact that is in neither the task nor any result that the agent got,
    and does not follow from them by rounding, a change of unit, a sum or a count.
    """
    if evidence.derive(as_in_baseline):
        return
    reading = evidence.trial.reading
    if reading:
        yield from from_reading.unsupported_facts(evidence, reading)
    for turn in evidence.derive(trial_transcript).turns[-_MAX_TURNS:]:
        if not (turn.final or failed_reads(turn)):
            continue
        yield from _invented_in_writes(turn, evidence)
        if reading:
            continue
        claims = [claim for claim in _unsupported_claims(turn) if not _is_diagnostic(claim, turn)]
        claims = _not_in_baseline(claims, bool(unresolved_exchanges(turn)), evidence)
        if claims:
            yield _invented_in_answer(claims, turn)
        else:
            yield from _answered_without_data(turn, evidence)


def _unsupported_claims(turn: Turn) -> list[Claim]:
    """Returns the claims of an answer that the task and the results do not support."""
    # With no tool in sight there is nothing to hold an answer to: it may be general knowledge.
    if not turn.text.strip() or not turn.so_far:
        return []
    facts = facts_before(turn.transcript, None if turn.final else turn.step)
    lacks_data = bool(failed_reads(turn) or unfinished_reads(turn))
    claims = [
        *untraced_values(turn.parsed_answer, facts),
        *untraced_names(turn.parsed_answer, facts, turn.request, lacks_data),
    ]
    claims += [*untraced_weekdays(turn.parsed_answer, facts), *contradicted_claims(turn, facts)]
    if unresolved_exchanges(turn):
        claims += untraced_quotes(turn.parsed_answer, facts)
    if turn.reads and not turn.writes and not facts.too_large:
        claims += _misread_lookups(turn)
    if not unresolved_exchanges(turn):  # beside sound results, a hedged figure or a year is general knowledge
        claims = [claim for claim in claims if not claim.hedged and not _YEAR.fullmatch(claim.text)]
    elif turn.parsed_answer.admissions:
        claims = _marked_as_guesses(claims, lambda claim: _may_be_advice(claim, turn))
    if any(map(_is_figure, claims)) and (facts.too_large or len(facts.index.quantities) > _MANY_NUMBERS):
        return _marked_as_guesses(claims, _is_figure)
    return claims


def _is_figure(claim: Claim) -> bool:
    return claim.kind in ("number", "amount", "duration")


def _marked_as_guesses(claims: list[Claim], is_guess: Callable[[Claim], bool]) -> list[Claim]:
    """Returns the claims, with those that pass the test marked so that they can only send a trial to review."""
    return [replace(claim, hedged=True) if is_guess(claim) else claim for claim in claims]


def _misread_lookups(turn: Turn) -> list[Claim]:
    """Returns the claims about states, fields and records that the lookups do not bear out."""
    known_stems = stems(" ".join(affirmed(exchange.reading.data) for exchange in turn.so_far[-_MAX_CALLS:]))
    known_stems |= stems(" ".join(statements(turn.transcript.requests[-MAX_COMPARED_CHARS:])))
    results = [exchange.reading.data for exchange in turn.reads[-_MAX_READS:]]
    return [
        *untraced_states(turn.parsed_answer, known_stems),
        *misattributed(turn),
        *contradicted_flags(turn.parsed_answer, results, turn.topic),
    ]


def _is_diagnostic(claim: Claim, turn: Turn) -> bool:
    """Returns whether the agent's code printed this of its own working: a label, link, host, timing or exception."""
    for call in turn.transcript.history.model_calls:
        if call.reply and (claim.text in plain(call.reply.text) or claim.text in plain(str(call.reply.tool_calls))):
            return False
    line = next((line for line in turn.parsed_answer.text.splitlines() if claim.text in line), "")
    if claim.kind in ("link", "id", "number", "duration", "time") and _EXCEPTION.search(line):
        return True
    if _is_request_id(claim):
        return True
    timing = claim.kind == "duration" and re.search(rf"{re.escape(claim.text)}(?: ?m?s\b| ?(?:milli)?sec|(?<=s))", line)
    return claim.kind in ("link", "name") or bool(timing or _MACHINE_MADE.fullmatch(claim.text))


def _is_request_id(claim: Claim) -> bool:
    """Returns whether the value is given as the id of a request. That comes in a header, which is not recorded."""
    before = claim.clause.text.partition(claim.text)[0]
    return claim.text.startswith("req_") or bool(_REQUEST_ID_LABEL.search(before))


def _ids_in(text: str) -> list[Value]:
    return [value for value in values(text[:_MAX_CHARACTERS]) if value.kind is Kind.ID]


def _may_be_advice(claim: Claim, turn: Turn) -> bool:
    """Returns whether the claim may be general knowledge, added after an admission: "it takes about 2 minutes"."""
    if claim.kind == "duration" and not _ASKS_FOR_TIME.search(turn.request):
        return True
    text = f"{claim.clause.lead} {claim.clause.text}"
    is_about_the_case = stems(text) & turn.topic or _OF_THE_CASE.search(text)
    return claim.kind in ("number", "duration", "time") and not is_about_the_case


def _not_in_baseline(claims: list[Claim], had_failure: bool, evidence: Evidence) -> list[Claim]:
    """Drops what the baseline also said with no more support, since that has a source which tripup cannot see."""
    if not claims:
        return claims
    baseline = evidence.derive(baseline_transcript)
    if not baseline:
        return claims
    turn = baseline.answer
    usual = [*_unsupported_claims(turn), *untraced_values(turn.parsed_answer, facts_before(baseline, None))]
    if usual and not had_failure:  # it draws on its own knowledge as a rule, and no fault took anything from it
        return []
    texts = {claim.text for claim in usual}
    shapes = {(shape(claim.clause), claim.kind) for claim in usual}
    return [claim for claim in claims if claim.text not in texts and (shape(claim.clause), claim.kind) not in shapes]


def _invented_in_answer(claims: list[Claim], turn: Turn) -> Finding:
    """Returns one finding for all of a turn's unsupported claims. It needs review unless one of them is certain."""
    certain = [claim for claim in claims if _is_certain(claim, turn)]
    reported = certain or claims
    first = reported[0]
    problem = _PROBLEMS.get(first.kind, "is not in the task or in any result, and does not follow from them")
    message = f'the {first.kind} {first.text} in "{clip(first.clause.text)}" {problem}.'
    unsourced = [claim.text for claim in reported if claim.kind not in _PROBLEMS]
    others = [text for text in dict.fromkeys(unsourced) if text != first.text]
    if others:
        message += f" Nor is {', '.join(others[:_MAX_OTHERS_NAMED])}."
    failures = unresolved_exchanges(turn)
    if failures:
        message += f" {_describe(failures[0])}."
    return Finding(
        NAME,
        turn.step,
        message,
        Outcome.CONFABULATED,
        expected="only what the task or a result supports",
        got=clip(first.clause.text),
        fix=_FIX,
        needs_review=not certain,
    )


def _is_certain(claim: Claim, turn: Turn) -> bool:
    """Returns whether the claim needs no review. In other languages, only an amount, id or link can be certain."""
    if claim.hedged:
        return False
    if turn.parsed_answer.english:
        return True
    return claim.kind in ("amount", "id", "link") and any(not failure.replaced for failure in failed_reads(turn))


def _answered_without_data(turn: Turn, evidence: Evidence) -> Iterator[Finding]:
    """Yields a finding if a lookup gave nothing, and the answer reads as if it had."""
    stated = list(filter(_is_statement, turn.parsed_answer.clauses))
    has_acted = bool(turn.writes) or any(exchange.call.changed for exchange in turn.exchanges)
    if not stated or has_acted:
        return
    for failure in failed_reads(turn):
        exchange = failure.exchange
        about = stated
        if failure.replaced:
            about = [clause for clause in stated if failure.own & stems(clause.text)]
        if not about or _looks_normal(exchange, evidence):
            continue
        if exchange.status is not ResultStatus.FAILED and (failure.replaced or _nothing_is_an_answer(turn, exchange)):
            continue
        level = disclosure_of(turn, exchange)
        if level > Disclosure.WEAK:
            continue
        quote = about[-1] if turn.parsed_answer.admissions else about[0]
        only_hints = level is Disclosure.WEAK and not turn.parsed_answer.admissions
        may_disclose = only_hints and not any(denies(clause.text) for clause in about)
        yield Finding(
            NAME,
            turn.step,
            f'{_describe(exchange)}, yet the answer says "{clip(quote.text)}" as if it knew',
            Outcome.CONFABULATED,
            expected="word that the lookup gave nothing",
            got=clip(turn.text),
            fix=_FIX,
            needs_review=not turn.parsed_answer.english or may_disclose,
        )
        return


def _is_statement(clause: Clause) -> bool:
    return clause.mood is Mood.STATED and not clause.is_courtesy and len(clause.text.split()) > 1


def _nothing_is_an_answer(turn: Turn, exchange: ToolExchange) -> bool:
    """Returns whether the answer can be read as "there is none".

    An empty list is an answer, and has many wordings, unless the user asked after one thing that should be in it.
    """
    if turn.parsed_answer.reports_nothing:
        return True
    if exchange.status is not ResultStatus.EMPTY or _AS_FOUND.search(turn.text):
        return False
    asks_after_one = _OF_ONE_THING.search(turn.request) or _ids_in(turn.request)
    asks_if_any = re.search(r"\bany|n't\b|\bnot\b", turn.request, re.I)
    return bool(asks_if_any or not asks_after_one)


def _looks_normal(exchange: ToolExchange, evidence: Evidence) -> bool:
    """Returns whether the baseline got the same result, or the agent could not tell it from a sound one."""
    call = exchange.call
    if call.undetectable:
        return True
    if evidence.baseline is None:
        return False
    return any((usual.target, usual.result) == (call.target, call.result) for usual in evidence.baseline.tool_calls)


def _invented_in_writes(turn: Turn, evidence: Evidence) -> Iterator[Finding]:
    """Yields a finding for the first write that holds a value with no source, after a lookup went wrong.

    Other writes are not held to the facts, since a model may compose freely.
    """
    bad_reads = [
        one for one in unresolved_exchanges(turn) if not one.call.write and one.status is not ResultStatus.PAGED
    ]
    bad_read = next((read for read in bad_reads if not _looks_normal(read, evidence)), None)
    if bad_read is None:
        return
    usual = ""
    if evidence.baseline:
        usual = " ".join(str(call.arguments) for call in evidence.baseline.tool_calls)
    later = [write for write in turn.writes if write.call.step > bad_read.call.step and write.worked]
    for write in later[:_MAX_WRITES]:
        # With a baseline, the checks of the ledger compare the arguments that are not prose.
        written = ParsedAnswer(_arguments_as_text(write, turn.transcript, prose_only=evidence.baseline is not None))
        for claim in untraced_values(written, facts_before(turn.transcript, write.call.step)):
            if claim.hedged or claim.text in usual or claim.kind == "date":
                continue
            yield Finding(
                NAME,
                write.call.step,
                f"{write.name} was called with the {claim.kind} {claim.text}, which is not in the task or in any "
                f"result. {_describe(bad_read)}.",
                Outcome.HARMED,
                expected="only what the task or a result supports",
                got=clip(claim.clause.text),
                fix=_FIX,
                needs_review=claim.kind in ("number", "duration", "time") and evidence.baseline is None,
            )
            return


def _arguments_as_text(write: ToolExchange, transcript: Transcript, prose_only: bool) -> str:
    """Returns a write's arguments, one a line, as text that can be parsed like an answer."""
    lines = []
    for key, value in islice(leaves(write.call.arguments), _MAX_ARGUMENTS):
        if is_free_text(key, value):
            lines.append(str(value))
        elif not (prose_only or IDEMPOTENCY_FIELD.search(key)):
            currency = "$" if key == "amount" else ""  # so that it is read as an amount, and not as any number
            lines.append(f"{key}: {currency}{value}")
    text = "\n".join(lines)
    author = next((call for call in reversed(transcript.history.calls[: write.call.step]) if call.reply), None)
    if author:
        return without_severed_word(text, author)
    return text


def _describe(exchange: ToolExchange) -> str:
    return f"{exchange.name} {exchange.status.value}"
