"""Plays the turns to an agent: a process for each, or one server for all."""

import asyncio
import json
from dataclasses import dataclass, field, replace
from functools import partial

import aiohttp
import msgspec

from tripup.engine.agent_runner import AgentRunner
from tripup.engine.answer import find_answer
from tripup.engine.context import RunContext
from tripup.engine.server_agent import ServerConversation
from tripup.engine.settings import Job
from tripup.engine.soak.prompts import Prompt
from tripup.engine.soak.turns import TurnTracker
from tripup.proxy.session import Session
from tripup.sandbox.process.interfaces import Clock, Exit, Launch

CONVERSATION_PLACE = "{conversation}"
_PATIENCE = 300.0  # seconds for one turn


class SoakRunner(AgentRunner):
    conductor: TurnTracker

    def __init__(self, context: RunContext, job: Job, cues: list[Prompt]) -> None:
        super().__init__(context, job, context.settings.config.worlds)
        self.written: set[str] = set()
        self._cues, self._patience = cues, context.settings.timeout or _PATIENCE

    async def _take_turns(self, session: Session, launch: Launch) -> list[tuple[Launch, Exit]]:
        job, settings, runs = self.job, self.context.settings, list[tuple[Launch, Exit]]()
        for cue in self._cues:
            words = [word.replace(CONVERSATION_PLACE, str(cue.conversation)) for word in job.agent.words]
            turn = replace(
                launch,
                command=job.with_task(words, cue.text),
                seed=settings.seed + cue.number,
                env=launch.env | {"TRIPUP_CONVERSATION": str(cue.conversation)},
                deadline=session.clock.now() + self._patience,
                fast=bool(runs) and not settings.cold,
            )
            self.conductor.begin(cue)
            ended = await self._run(session, turn)
            self.written.update(ended.files_written)
            if not runs and not settings.cold:
                await self.context.launcher.warm(turn, ended.modules)
            runs.append((turn, ended))
            answer = partial(find_answer, ended.stdout, baseline=None)
            if (
                not await self.conductor.end(cue, answer, ended.code, ended.stderr)
                or cue.number >= self.conductor.length
            ):
                break
        return runs

    def _dialogue(self, session: Session) -> ServerConversation:
        usual, texts = super()._dialogue(session), [cue.text for cue in self._cues]
        return _Conversations(
            usual.server,
            texts,
            usual.port,
            usual.has_called,
            cues=self._cues,
            conductor=self.conductor,
            patience=self._patience,
        )


@dataclass(kw_only=True)
class _Conversations(ServerConversation):
    """Each has its own cookies, and its own {messages}."""

    cues: list[Prompt]
    conductor: TurnTracker
    patience: float
    _current: ServerConversation = field(init=False)

    async def _send(self, client: aiohttp.ClientSession, clock: Clock) -> None:
        cue = self.cues[len(self.answers)]
        if cue.number == 1 or cue.conversation != self.cues[cue.number - 2].conversation:
            client.cookie_jar.clear()
            named = json.dumps(msgspec.to_builtins(self.server)).replace(CONVERSATION_PLACE, str(cue.conversation))
            self._current = ServerConversation(
                msgspec.json.decode(named, type=type(self.server)), [], self.port, self.has_called
            )
        current = self._current
        current.turns.append(cue.text)
        self.conductor.begin(cue)
        code: int | None
        try:
            async with asyncio.timeout(self.patience):
                await current._send(client, clock)
            answer, code = current.answers[-1], int(current.failed)
        except TimeoutError:
            answer, code = "", None
        self.answers.append(answer)
        self.failed = not await self.conductor.end(cue, lambda calls: answer, code)
        if cue.number >= self.conductor.length:
            del self.turns[cue.number :]
