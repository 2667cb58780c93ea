"""Shows a proposal at the terminal, sends it to the webhook, and waits for a person's first answer."""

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
_POLL_SECONDS = 0.1
_WEBHOOK_TIMEOUT = 10
_YES_OR_NO: dict[str, Answer] = {"y": "approved", "yes": "approved", "n": "denied", "no": "denied"}
_MADE_OR_NOT: dict[str, Answer] = {"made": "made", "not made": "not-made", "not-made": "not-made", "stop": "denied"}
_MAX_PROMPTS = 5  # a closed terminal gives empty lines for ever


def print_lines(lines: Iterable[str]) -> None:
    """Prints to standard error, because standard output is the agent's. The job goes on if the stream is closed."""
    with suppress(OSError):
        say(sys.stderr, lines)


def note(text: str) -> None:
    """Prints one line of tripup's own to standard error."""
    print_lines([Style()(f"tripup: {text}")])


class Approvals:
    """Publishes a job's proposals, and collects the decisions on them."""

    def __init__(self, root: Path, record: JobRecord, rules: Rescue, upstream: Upstream, read: ReadLine | None) -> None:
        self._root = root
        self._record = record
        self._rules = rules
        self._upstream = upstream
        self._read = read
        self._terminal = asyncio.Lock()
        self._webhook_tasks: list[asyncio.Task[None]] = []

    @property
    def is_attended(self) -> bool:
        """Whether a person can be asked at the terminal."""
        if self._read is None:
            return False
        try:  # a job in the background would be suspended for reading
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        except OSError:
            return True

    def post(self, proposal: Proposed) -> None:
        """Prints a proposal. A new one is first added to the record and sent to the webhook."""
        if proposal not in self._record.events:
            self._record.append(proposal)
            chain_head.put(self._root, self._record)
            if self._rules.webhook:
                self._webhook_tasks.append(asyncio.create_task(self._call_webhook(proposal)))
        print_lines(["", *timeline.proposal_lines(proposal, Style.of(sys.stderr)), ""])

    async def wait_for_decision(self, proposal: Proposed) -> Decided:
        """Returns the first decision from the terminal or from another process, or records a time-out."""
        prompt_task = asyncio.create_task(self._prompt(proposal))
        try:
            await first_of(self._poll_record(proposal), timeout=self._rules.approval_timeout)
        finally:
            prompt_task.cancel()
        if not proposals.decision(self._record, proposal):
            proposals.close(self._record, proposal, "timed-out")
        decided = proposals.decision(self._record, proposal)
        assert decided
        note(f"{proposal.id} was {timeline.verdict(decided)}")
        return decided

    async def close(self) -> None:
        """Waits for the webhook requests that are still being sent."""
        await asyncio.gather(*self._webhook_tasks)

    async def _poll_record(self, proposal: Proposed) -> None:
        while not proposals.decision(self._record, proposal):
            await asyncio.sleep(_POLL_SECONDS)
            self._record.refresh()

    async def _prompt(self, proposal: Proposed) -> None:
        """Asks at the terminal, if there is one, and records the answer."""
        if self._read is None or not self.is_attended:
            return
        if proposal.kind == "write":
            question = "Was it made? [made / not made / stop]"
            answers = _MADE_OR_NOT
        else:
            question = f"Approve {proposal.id}? [y/n]"
            answers = _YES_OR_NO
        async with self._terminal:
            for _ in range(_MAX_PROMPTS):
                typed = (await self._read(f"{question} ")).lower()
                if typed in answers:
                    by = proposals.account() or "the person at the terminal"
                    proposals.close(self._record, proposal, answers[typed], by, "the terminal")
                    return
        note(f"still waiting. Answer with: {proposals.commands(proposal)[0]}")

    async def _call_webhook(self, proposal: Proposed) -> None:
        """Posts the proposal to the webhook. The receiver's reply decides nothing."""
        url = self._rules.webhook
        body = proposals.as_json(self._record, proposal)
        del body["difference"]
        summary = f"{self._record.opened.agent} needs a decision. {proposal.failed}. Proposal: {proposal.proposal}."
        # Chat services display the field "text".
        body["text"] = f"{summary} In {self._root}, run: {proposals.commands(proposal)[0]}"
        try:
            async with self._upstream.send(
                "POST",
                url,
                counted=Counted.NEVER,
                json=body,
                timeout=aiohttp.ClientTimeout(_WEBHOOK_TIMEOUT),
                headers={"content-type": "application/json"},
            ) as reply:
                problem = f"answered {reply.status}" if reply.status >= 300 else ""
        except (aiohttp.ClientError, OSError, TimeoutError, ValueError):
            problem = "could not be reached"
        if problem:
            note(f"the webhook {problem}, so {proposal.id} was not announced there")
