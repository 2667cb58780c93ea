"""Puts a proposal to a person, at the terminal and wherever else they may be, and waits for the first answer."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

import aiohttp

from tripup.config.rescue import Rescue
from tripup.core.terminal import Style, say
from tripup.proxy.upstream import Counted, Upstream
from tripup.rescue import chain_head, proposals, timeline
from tripup.rescue.entries import Answer, Decided, Proposed
from tripup.rescue.inflight_calls import first_of
from tripup.rescue.record import JobRecord

ReadLine = Callable[[str], Awaitable[str]]
_POLL = 0.1
_WEBHOOK_PATIENCE = 10
_YES_OR_NO: dict[str, Answer] = {"y": "approved", "yes": "approved", "n": "denied", "no": "denied"}
_MADE_OR_NOT: dict[str, Answer] = {"made": "made", "not made": "not-made", "not-made": "not-made", "stop": "denied"}
_MOST_SLIPS = 5  # a closed terminal gives empty lines for ever


def tell(lines: Iterable[str]) -> None:
    """Standard output is the agent's. A job goes on though nobody reads this."""
    with suppress(OSError):
        say(sys.stderr, lines)


def note(text: str) -> None:
    tell([Style()(f"tripup: {text}")])


class Approvals:
    def __init__(self, root: Path, record: JobRecord, rules: Rescue, upstream: Upstream, read: ReadLine | None) -> None:
        self._root, self._record, self._rules, self._upstream, self._read = root, record, rules, upstream, read
        self._terminal = asyncio.Lock()
        self._announcements: list[asyncio.Task[None]] = []

    @property
    def is_attended(self) -> bool:
        if self._read is None:
            return False
        try:  # a job in the background would be suspended for reading
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        except OSError:
            return True

    def post(self, proposal: Proposed) -> None:
        if proposal not in self._record.events:
            self._record.append(proposal)
            chain_head.put(self._root, self._record)
            if self._rules.webhook:
                self._announcements.append(asyncio.create_task(self._announce(proposal)))
        tell(["", *timeline.proposal_lines(proposal, Style.of(sys.stderr)), ""])

    async def answer(self, proposal: Proposed) -> Decided:
        asking = asyncio.create_task(self._ask(proposal))
        try:
            await first_of(self._watch(proposal), timeout=self._rules.approval_timeout)
        finally:
            asking.cancel()
        if not proposals.decision(self._record, proposal):
            proposals.close(self._record, proposal, "timed-out")
        decided = proposals.decision(self._record, proposal)
        assert decided
        note(f"{proposal.id} was {timeline.verdict(decided)}")
        return decided

    async def close(self) -> None:
        await asyncio.gather(*self._announcements)

    async def _watch(self, proposal: Proposed) -> None:
        while not proposals.decision(self._record, proposal):
            await asyncio.sleep(_POLL)
            self._record.refresh()

    async def _ask(self, proposal: Proposed) -> None:
        if self._read is None or not self.is_attended:
            return
        is_write = proposal.kind == "write"
        question = "Was it made? [made / not made / stop]" if is_write else f"Approve {proposal.id}? [y/n]"
        async with self._terminal:
            for _ in range(_MOST_SLIPS):
                typed = (await self._read(f"{question} ")).lower()
                if answer := (_MADE_OR_NOT if is_write else _YES_OR_NO).get(typed):
                    by = proposals.account() or "the person at the terminal"
                    proposals.close(self._record, proposal, answer, by, "the terminal")
                    return
        note(f"still waiting. Answer with: {proposals.commands(proposal)[0]}")

    async def _announce(self, proposal: Proposed) -> None:
        """`text` is what chat services show. Whatever the receiver replies, it decides nothing."""
        upstream, url = self._upstream, self._rules.webhook
        described = proposals.as_json(self._record, proposal)
        del described["difference"]
        text = f"{self._record.opened.agent} needs a decision. {proposal.failed}. Proposal: {proposal.proposal}."
        body = {**described, "text": f"{text} In {self._root}, run: {proposals.commands(proposal)[0]}"}
        try:
            async with upstream.send(
                "POST",
                url,
                counted=Counted.NEVER,
                json=body,
                timeout=aiohttp.ClientTimeout(_WEBHOOK_PATIENCE),
                headers={"content-type": "application/json"},
            ) as reply:
                trouble = f"answered {reply.status}" if reply.status >= 300 else ""
        except (aiohttp.ClientError, OSError, TimeoutError, ValueError):
            trouble = "could not be reached"
        if trouble:
            note(f"the webhook {trouble}, so {proposal.id} was not announced there")
