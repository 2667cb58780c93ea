"""Answers a real job's finished calls from its record, and enters every other call in the record."""

import base64
import re
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tripup.core.calls import Call, Seam, Source
from tripup.core.naming import sounds_like_read
from tripup.core.neutral import RawResponse
from tripup.core.targets import target_name
from tripup.proxy.exchange import Exchange
from tripup.proxy.resolvers import PassThrough, plausible_reply
from tripup.rescue.divergence import DivergenceCheck
from tripup.rescue.entries import Answered, Sent
from tripup.rescue.journal_index import JournaledCall, JournalIndex
from tripup.rescue.record import JobRecord
from tripup.rescue.replay import Replay
from tripup.rescue.request_matching import RequestMatcher
from tripup.store.recording import file
from tripup.store.recording.secrets import HIDDEN, Secrets, is_secret_header

_SIGN_IN = re.compile(r"\b((log|sign)[-_]?in|auth(enticate)?)/?$", re.IGNORECASE)
_SURELY_REFUSED = (501, 503, 529)  # besides the 400s
# A gateway also answers 503 when it loses a service that has already got the request.
_FROM_A_GATEWAY = re.compile(rb"upstream|gateway|proxy|backend|<html", re.IGNORECASE)
_ESCAPED_VARIABLE = "$\u2060{"  # a reply's own "${", which must not be taken for one of our variables


class Journal(PassThrough):
    """The resolver for one start of a real job's agent."""

    def __init__(self, record: JobRecord, secrets: Secrets, root: Path, checkpoint: str) -> None:
        self.record = record
        self._secrets = secrets
        days = {entry.at[:10] for entry in record.entries} | {datetime.now(UTC).date().isoformat()}
        self.matcher = RequestMatcher(days, {record.opened.folder, str(root)})
        index = JournalIndex(record)
        self.replay = Replay(index, self.matcher, checkpoint)
        self.divergence = DivergenceCheck(self.replay, record)
        self.limits: set[str] = set()  # caveats about the replies that were replayed
        self._chains = index.chains
        self._call_count = len(index.calls)
        self._claimed: dict[int, JournaledCall] = {}  # by step

    def claim(self, exchange: Exchange, finished: JournaledCall) -> None:
        """Marks an exchange to be answered with a finished call's reply, and exempts it from a drill's faults."""
        self._claimed[exchange.call.step] = finished
        exchange.spared = True

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        call = exchange.call
        finished = self._claimed.pop(call.step, None)
        if finished:
            call.source = Source.REPLAYED
            return self._stored_reply(exchange, finished)
        # What must not be done twice is on disk before the agent sees any of it. MCP may need to talk meanwhile.
        is_held_back = call.write and call.seam is Seam.HTTP
        return await super().resolve(exchange, untouched and not is_held_back)

    def begin(self, exchange: Exchange, provider: str) -> int:
        """Records that a call is about to be made, and returns its number."""
        call = exchange.call
        links: list[file.Record] = []
        request = self._chains.extend(exchange.lines, links)
        new_links = [link for link in links if isinstance(link, file.ChainLink)]
        self._call_count += 1
        write = is_write(exchange)
        arguments = call.arguments if write else None
        sent = Sent(self._call_count, exchange.scope, call.target, request, new_links, provider, write, arguments)
        self.record.append(sent, durable=write)
        return self._call_count

    def finish(self, number: int, exchange: Exchange, response: RawResponse, alternate: str, delivered: bool) -> None:
        """Records the reply to a call, without its secrets. `delivered` is False if the agent had stopped waiting."""
        call = exchange.call
        secrets = self._secrets
        failed = _has_failed(call, response)
        if not call.request:
            secrets.notice_json(response.body)
        whole = replace(response, chunks=(response.body,))
        chunks, binary = file.pack(whole)
        if not binary:
            text = secrets.as_variables(chunks[0].replace("${", _ESCAPED_VARIABLE))
            whole = replace(whole, chunks=(text.encode(),))
        chunks, binary = file.pack(secrets.hide_response(whole))  # for a secret in binary data, or split over frames
        has_secret = not binary and chunks[0].count(HIDDEN) > response.body.count(HIDDEN.encode())
        signs_in = bool(_SIGN_IN.search(call.target) and (has_secret or response.header("set-cookie")))
        withheld = not call.request and (signs_in or (has_secret and not call.write))
        headers = tuple((name, secrets.hide(value)) for name, value in response.headers if not is_secret_header(name))
        answer = Answered(
            call=number,
            status=response.status,
            headers=headers,
            chunks=[] if withheld else chunks,
            streamed=response.streamed,
            binary=binary,
            alternate=alternate,
            failed=failed,
            unknown=failed and not _was_refused(call, response) and is_write(exchange),
            unheard=not delivered,
            withheld=withheld,
        )
        self.record.append(answer, durable=is_write(exchange) or call.request is not None)

    def _stored_reply(self, exchange: Exchange, finished: JournaledCall) -> RawResponse:
        answer = finished.answer
        target = exchange.call.target
        if exchange.new_process and exchange.call.write and exchange.call.seam is Seam.MCP:
            self.limits.add(f"the server of {target} was started anew, and has lost whatever it kept only in memory")
        if answer is None or finished.declared:
            self.limits.add(f"the reply to a {target} that a person declared made was lost, so tripup made one up")
            return plausible_reply(exchange)
        if answer.binary:
            body = base64.b64decode(answer.chunks[0])
        else:
            body = self._secrets.from_variables(answer.chunks[0]).replace(_ESCAPED_VARIABLE, "${").encode()
        if HIDDEN.encode() in body:
            self.limits.add(f"a reply of {target} was replayed with a secret left out")
        return RawResponse(answer.status, answer.headers, (body,), answer.streamed)


def _has_failed(call: Call, response: RawResponse) -> bool:
    if call.request:
        return not 0 < response.status < 300 or call.problem is not None
    return call.failed


def _was_refused(call: Call, response: RawResponse) -> bool:
    """Returns whether a failed call is sure to have changed nothing."""
    # A function or an MCP tool that reports an error may have got part of the way.
    lowest_status = 401 if call.seam in (Seam.PYTHON, Seam.MCP) else 1
    if response.unsent or lowest_status <= response.status < 500:
        return True
    return response.status in _SURELY_REFUSED and not _FROM_A_GATEWAY.search(response.body)


def is_write(exchange: Exchange) -> bool:
    """Returns whether a call may write.

    A model can write with a hosted tool. What a Python function does is not known until it has run.
    """
    call = exchange.call
    function_may_write = call.seam is Seam.PYTHON and not sounds_like_read(target_name(call.target))
    return call.write or function_may_write or bool(call.request and call.request.hosted_writes)
