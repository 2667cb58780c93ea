"""The resolver of a real job: a finished call is answered from the record, and any other is made and entered in it."""

import base64
import re
from datetime import UTC, datetime
from pathlib import Path

from tripup.core.calls import Seam, Source
from tripup.core.naming import sounds_like_read
from tripup.core.neutral import RawResponse
from tripup.core.targets import target_name
from tripup.proxy.exchange import Exchange
from tripup.proxy.resolvers import PassThrough, plausible_reply
from tripup.rescue.divergence import DivergenceCheck
from tripup.rescue.entries import Answered, Sent
from tripup.rescue.journal_index import JournalIndex, PastCall
from tripup.rescue.record import JobRecord
from tripup.rescue.replay import Replay
from tripup.rescue.request_matching import RequestMatcher
from tripup.store.recording import file
from tripup.store.recording.secrets import HIDDEN, Secrets, is_secret_header

_SIGN_IN = re.compile(r"\b((log|sign)[-_]?in|auth(enticate)?)/?$", re.IGNORECASE)
_SURELY_REFUSED = (501, 503, 529)  # besides the 400s
_LITERAL = "$\u2060{"  # a reply's own "${", which must not be taken for one of our variables


class Journal(PassThrough):
    def __init__(self, record: JobRecord, secrets: Secrets, root: Path, saved: str) -> None:
        self.record, self._secrets = record, secrets
        days = {entry.at[:10] for entry in record.entries} | {datetime.now(UTC).date().isoformat()}
        self.likeness = RequestMatcher(days, {record.opened.folder, str(root)})
        past = JournalIndex(record)
        self.replay = Replay(past, self.likeness, saved)
        self.course = DivergenceCheck(self.replay, record)
        self.limits: set[str] = set()
        self._chains, self._calls = past.chains, len(past.calls)
        self._claimed: dict[int, PastCall] = {}  # by step

    def claim(self, exchange: Exchange, finished: PastCall) -> None:
        self._claimed[exchange.call.step] = finished
        exchange.spared = True

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        call = exchange.call
        if finished := self._claimed.pop(call.step, None):
            call.source = Source.REPLAYED
            return self._reply(exchange, finished)
        # What must not be done twice is on disk before the agent sees any of it. MCP may need to talk meanwhile.
        is_held_back = call.write and call.seam is Seam.HTTP
        return await super().resolve(exchange, untouched and not is_held_back)

    def begin(self, exchange: Exchange, provider: str) -> int:
        call, links = exchange.call, list[file.Record]()
        request = self._chains.extend(exchange.lines, links)
        new = [link for link in links if isinstance(link, file.ChainLink)]
        self._calls += 1
        write = is_write(exchange)
        arguments = call.arguments if write else None
        sent = Sent(self._calls, exchange.scope, call.target, request, new, provider, write, arguments)
        self.record.append(sent, durable=write)
        return self._calls

    def finish(self, number: int, exchange: Exchange, wire: RawResponse, alternate: str, heard: bool) -> None:
        call, secrets = exchange.call, self._secrets
        failed = not 0 < wire.status < 300 or call.problem is not None if call.request else call.failed
        # A function or an MCP tool that reports an error may have got part of the way.
        lowest = 401 if call.seam in (Seam.PYTHON, Seam.MCP) else 1
        refused = wire.unsent or lowest <= wire.status < 500 or wire.status in _SURELY_REFUSED
        if not call.request:
            secrets.notice_json(wire.body)
        chunks, binary = file.pack(RawResponse(wire.status, (), (wire.body,)))
        if not binary:
            chunks = [secrets.as_variables(chunks[0].replace("${", _LITERAL))]
        has_secret = not binary and chunks[0].count(HIDDEN) > wire.body.count(HIDDEN.encode())
        signs_in = bool(_SIGN_IN.search(call.target) and (has_secret or wire.header("set-cookie")))
        withheld = not call.request and (signs_in or (has_secret and not call.write))
        headers = tuple((name, secrets.hide(value)) for name, value in wire.headers if not is_secret_header(name))
        answer = Answered(
            number,
            wire.status,
            headers,
            [] if withheld else chunks,
            wire.streamed,
            binary,
            alternate,
            failed,
            unknown=failed and not refused and is_write(exchange),
            unheard=not heard,
            withheld=withheld,
        )
        self.record.append(answer, durable=is_write(exchange) or call.request is not None)

    def _reply(self, exchange: Exchange, finished: PastCall) -> RawResponse:
        answer, target = finished.answer, exchange.call.target
        if exchange.new_process and exchange.call.write and exchange.call.seam is Seam.MCP:
            self.limits.add(f"the server of {target} was started anew, and has lost whatever it kept only in memory")
        if answer is None or finished.declared:
            self.limits.add(f"the reply to a {target} that a person declared made was lost, so tripup made one up")
            return plausible_reply(exchange)
        if answer.binary:
            body = base64.b64decode(answer.chunks[0])
        else:
            body = self._secrets.from_variables(answer.chunks[0]).replace(_LITERAL, "${").encode()
        if HIDDEN.encode() in body:
            self.limits.add(f"a reply of {target} was replayed with a secret left out")
        return RawResponse(answer.status, answer.headers, (body,), answer.streamed)


def is_write(exchange: Exchange) -> bool:
    """A model can write too, with a hosted tool. What a function does is not known until it has run."""
    call = exchange.call
    may_turn_out_to = call.seam is Seam.PYTHON and not sounds_like_read(target_name(call.target))
    return call.write or may_turn_out_to or bool(call.request and call.request.hosted_writes)
