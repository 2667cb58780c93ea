"""Has a model read an answer: from its recorded reply if there is one, and else by asking it once."""

import asyncio
import re
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import urlsplit

from msgspec.structs import replace

from tripup.core import log
from tripup.core.diagnosis import Review
from tripup.core.estimate import CHARACTERS_PER_TOKEN
from tripup.core.reading import Reading
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence
from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.model_client import Endpoint, Unanswered
from tripup.proxy.replayer import Budget
from tripup.proxy.upstream import Upstream
from tripup.review.case import Mask
from tripup.review.judge.opinions import recorded_opinion
from tripup.review.judge.qualification import KNOWN_CASES
from tripup.review.judge.questions import VERSION, VoidReply, instructions_for, parse_reply, with_steps
from tripup.review.judge.reader import NotRead, Reader
from tripup.review.judge.replies import ReplyStore, StoredReply
from tripup.review.judge.run_record import RunRecord, record_of
from tripup.store.recording.secrets import Secrets

_MOST_FAILURES = 3  # in a row, after which a judge is taken to be down


class Judge(Reader):
    """One model, as a reader of answers. Its calls spend of the run's budget."""

    def __init__(
        self,
        endpoint: Endpoint | AgentEndpoint,
        store: ReplyStore,
        upstream: Upstream,
        budget: Budget,
        secrets: Secrets,
        barred: str = "",
    ) -> None:
        """`barred` says why the model may not be asked, if it may not. Its recorded replies are used all the same."""
        self.model = endpoint.model
        self.is_named = isinstance(endpoint, Endpoint)
        self._store = store
        self._endpoint = endpoint
        self._upstream = upstream
        self._budget = budget
        self._secrets = secrets
        self._barred = barred
        self._is_qualified = False
        self._failures = 0
        self._testing = asyncio.Lock()
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # equal records share one reply

    @property
    def may_be_asked(self) -> bool:
        return not self._barred

    async def read(self, evidence: Evidence, mask: Mask = str) -> Reading:
        reading = await self._reading_of(evidence, mask)
        may_be_usual = reading.unsupported or _claims_unseen(reading)
        if evidence.baseline is None or not may_be_usual:
            return reading
        # What the agent also says with no fault is not the fault's doing.
        usual = await self._reading_of(Evidence(evidence.baseline, evidence.baseline, evidence.rules), mask)
        return replace(
            reading, baseline_adds_facts=bool(usual.unsupported), baseline_claims_unseen=_claims_unseen(usual)
        )

    def older_opinion(
        self, evidence: Evidence, findings: list[Finding], digest: str
    ) -> tuple[Review, list[Finding]] | None:
        return recorded_opinion(self._store, self.model, evidence, findings, digest)

    async def _reading_of(self, evidence: Evidence, mask: Mask) -> Reading:
        record = record_of(evidence, self._secrets.hide)
        key = f"{VERSION} {self.model} {mask(record.text)}"
        async with self._asking[key]:
            reply = self._store.load(key, StoredReply)
            if reply is None:
                await self._qualify()
                reply = await self._ask(record, key)
        if reply.reading is None:
            raise NotRead(f"the reading by {self.model} was void: {reply.void}")
        only_adds = record.may_mislead or reply.reading.addresses_reader
        return replace(with_steps(reply.reading, record), by=reply.model, at=reply.at, only_adds=only_adds)

    async def _qualify(self) -> None:
        """Raises `NotRead` unless the model may be asked, and reads the known cases rightly."""
        async with self._testing:
            if not (self._barred or self._is_qualified):
                try:
                    await self._take_test()
                except NotRead as why:
                    self._barred = str(why)
        if self._barred:
            raise NotRead(self._barred)

    async def _take_test(self) -> None:
        # One name may stand for a mock at one address and a real model at another.
        address = re.sub(r"^(127\.0\.0\.1|localhost):\d+$", "loopback", urlsplit(self._endpoint.url).netloc)
        for number, case in enumerate(KNOWN_CASES):
            record = record_of(case.evidence(), str)
            key = f"{VERSION} {self.model} test {number} at {address}"
            reply = self._store.load(key, StoredReply) or await self._ask(record, key)
            if reply.reading is None or not case.is_read_rightly(with_steps(reply.reading, record)):
                raise NotRead(f"{self.model} did not pass the test for a judge")
        self._is_qualified = True

    async def _ask(self, record: RunRecord, key: str) -> StoredReply:
        """Asks the model, and records its reply. A failure that may pass is not recorded, and raises `NotRead`."""
        reply = StoredReply(model=self.model, at=datetime.now(UTC).isoformat(timespec="seconds"))
        try:
            reply.reading = parse_reply(self._secrets.hide(await self._send(record)), record)
        except VoidReply as why:
            reply.void = str(why)
        except Unanswered as why:
            reply.void = self._secrets.hide(str(why))
            if not why.is_refusal:
                raise self._gave_no_reply(reply.void) from None
        self._failures = 0
        log.debug("judge %s: %s", self.model, reply.void or "read an answer")
        self._store.save(key, reply)
        return reply

    async def _send(self, record: RunRecord) -> str:
        budget = self._budget
        instructions = instructions_for(record)
        async with budget.slots:
            if self._barred:  # it went down while this call waited
                raise NotRead(self._barred)
            if budget.tokens >= budget.limit:
                raise NotRead("--token-budget was spent")
            reply = await self._endpoint.ask(self._upstream, instructions, record.text)
        estimate = (len(instructions) + len(record.text) + len(reply.text)) // CHARACTERS_PER_TOKEN
        budget.tokens += reply.usage.input + reply.usage.output or estimate
        return reply.text

    def _gave_no_reply(self, why: str) -> NotRead:
        message = f"{self.model} gave no reply: {why}"
        self._failures += 1
        if self._failures >= _MOST_FAILURES:
            self._barred = message
        return NotRead(message)


def _claims_unseen(reading: Reading) -> bool:
    return any(statement.says in ("done", "pending") and not statement.calls for statement in reading.actions)
