"""Runs a job's agent once behind the proxy."""

import asyncio
import copy
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

import msgspec

from tripup.core.calls import History
from tripup.core.limits import MAX_CALLS
from tripup.engine.context import RunContext, dotenv
from tripup.engine.server_agent import PORT_PLACE, ServerConversation, free_port
from tripup.engine.settings import Job
from tripup.engine.transcript import history_of
from tripup.faults.plan.schedule import Schedule
from tripup.proxy.classify import Policy
from tripup.proxy.connections import Access
from tripup.proxy.exchange import Resolver
from tripup.proxy.failover import Failover, alternate_named, check_keys
from tripup.proxy.gateway import Gateway, Network
from tripup.proxy.ledger import Ledger
from tripup.proxy.mcp.config_file import ConfigFiles
from tripup.proxy.routes import Routes
from tripup.proxy.session import Session
from tripup.proxy.worlds.registry import WorldRegistry
from tripup.sandbox.process.interfaces import Exit, Launch, Running
from tripup.sandbox.sandbox import Sandbox

_MOST_RESTARTS = 20


@dataclass
class RunResult:
    """What one run of the agent gave."""

    history: History
    exit: Exit
    launch: Launch
    ports: set[int] = field(default_factory=set)  # on which it started servers of its own
    disturbed: bool = False  # in the portable mode: another trial changed a file meanwhile


def _reseeded(launch: Launch) -> Launch:
    """A new process draws new random keys in production too, and a repeated one would hide a double write."""
    return replace(launch, seed=None if launch.seed is None else launch.seed + 1)


def _with_all_traces(exits: list[Exit]) -> list[Exit]:
    """The last process also answers for what those of earlier turns wrote and reached."""
    files = dict.fromkeys(file for exit in exits for file in exit.files_written)
    connections = dict.fromkeys(place for exit in exits for place in exit.connections)
    return [*exits[:-1], replace(exits[-1], files_written=list(files), connections=list(connections))]


class AgentRunner:
    """Knows how to start one job's agent, and routes its traffic through the proxy."""

    def __init__(self, context: RunContext, job: Job, worlds: Mapping[str, str] = {}) -> None:
        """A real job is given no `worlds`, whatever the config says."""
        self.world_registry = world_registry = WorldRegistry(context.root, worlds)
        self.context, self.job = context, job
        self.cwd = (context.root / job.agent.cwd).resolve()
        config = context.settings.config
        known = {**dotenv(self.cwd), **context.environment, **world_registry.variables}
        own = {name: Template(value).safe_substitute(known) for name, value in job.agent.env.items()}
        self.environment = {**context.environment, **own}
        self.known_variables = {
            **known,
            **own,
            **world_registry.variables,
        }  # with those that the agent may load from .env
        self.echo = False  # pass the agent's output on as it comes
        self._signed: dict[bytes, str] = {}  # the names of agents, which the first run learns for the next
        self._ports_taken: set[int] = set()
        self._fixed_port = asyncio.Lock()
        routes = Routes(
            self.known_variables, [*config.services, *job.agent.services, *world_registry.variables], context.token
        )
        self._mcp_configs = ConfigFiles(
            [context.root / file for file in config.mcp_config], context.scratch, context.secrets
        )
        self.network = Network(routes, context.upstream, context.secrets, context.authority)
        self.policy = Policy(
            (*config.reads, *world_registry.reads), (*config.writes, *world_registry.writes), config.undo
        )

    def reworded(self, text: str) -> "AgentRunner":
        """A copy of this runner, in which the agent is given this in place of its task."""
        runner = copy.copy(self)
        runner.job = self.job.reworded(text)
        return runner

    def session(
        self, resolver: Resolver, ledger: Ledger, schedule: Schedule, *, fast: bool, most_calls: int = MAX_CALLS
    ) -> Session:
        session = Session(
            resolver, self.context.launcher.clock(fast), schedule, ledger, self.policy, most_calls=most_calls
        )
        session.team.roster.declared, session.team.roster.signed = self.context.settings.config.team, self._signed
        if alternate := alternate_named(self.policy.model, self.context.settings.config.rescue):
            check_keys([alternate], self.known_variables, self.context.secrets)
            variables, upstream = self.known_variables, self.context.upstream
            session.elsewhere = lambda codec: lambda _: Failover(codec, alternate, variables).forward(upstream)
        return session

    async def run(
        self,
        session: Session,
        *,
        fast: bool = False,
        deadline: float | None = None,
        seed: int | None = None,
        baseline: History | None = None,
        sandbox: Sandbox | None = None,
        access: Access | None = None,
    ) -> RunResult:
        """With no `sandbox` the run is as real as one by hand."""
        async with self.world_registry.opened(session), Gateway(session, self.network) as gateway:
            launch = Launch(
                self.job.command, self.cwd, self.environment | gateway.variables, gateway.ports, deadline, seed, fast
            )
            if sandbox:
                gateway.guard(sandbox.supervisor, access)
                env = launch.env | sandbox.variables
                launch = replace(launch, env=env, sandbox=sandbox if sandbox.is_active else None)
            runs = await (self._serve if self.job.agent.server else self._take_turns)(session, launch)
        kept = [self.cwd, self.context.scratch.parent, *self.state_paths]
        if sandbox and sandbox.layer:
            kept = [Path("/")]
        exits = _with_all_traces([exit for _, exit in runs])
        if sandbox and sandbox.intercepts:  # the supervisor's account is whole, and that of the hooks adds nothing
            exits[-1] = replace(exits[-1], connections=[])
        history = history_of(self.job, session, exits, baseline, self.context.secrets.hide, kept)
        return RunResult(history, exits[-1], runs[-1][0])

    async def _take_turns(self, session: Session, launch: Launch) -> list[tuple[Launch, Exit]]:
        """One process a turn. One that a fault kills is started again, with its files and the ledger kept."""
        job, runs = self.job, list[tuple[Launch, Exit]]()
        for text in job.task.texts:
            for attempt in range(_MOST_RESTARTS):
                launch = replace(
                    launch, command=job.with_task(job.agent.resume_words if attempt else job.agent.words, text)
                )
                runs.append((launch, await self._run(session, launch)))
                launch = _reseeded(launch)
                if not session.killed:
                    break
            if runs[-1][1].code != 0:
                break
        return runs

    async def _serve(self, session: Session, launch: Launch) -> list[tuple[Launch, Exit]]:
        agent, runs = self.job.agent, list[tuple[Launch, Exit]]()
        assert agent.server
        dialogue = self._dialogue(session)
        port = str(dialogue.url.port)
        own = {name: launch.env[name].replace(PORT_PLACE, port) for name in agent.env}
        self._ports_taken.add(dialogue.port)
        try:
            async with nullcontext() if PORT_PLACE in agent.server.url else self._fixed_port:
                for attempt in range(_MOST_RESTARTS):
                    command = [
                        word.replace(PORT_PLACE, port) for word in (agent.resume_words if attempt else agent.words)
                    ]
                    launch = replace(launch, command=command, env=launch.env | own | {"PORT": port}, serves=int(port))
                    started = asyncio.Event()
                    run = asyncio.create_task(self._run(session, launch, started.set))
                    runs.append((launch, await dialogue.hold(run, started, session)))
                    launch = _reseeded(launch)
                    if not session.killed:
                        break
        finally:
            self._ports_taken.discard(dialogue.port)
        return [(launch, replace(exit, stdout="")) for launch, exit in runs[:-1]] + runs[-1:]

    def _dialogue(self, session: Session) -> ServerConversation:
        server = self.job.agent.server
        assert server
        headers = {name: Template(text).safe_substitute(self.known_variables) for name, text in server.headers.items()}
        server = msgspec.structs.replace(server, headers=headers)
        return ServerConversation(
            server, self.job.task.texts, free_port(self._ports_taken), lambda: bool(session.calls)
        )

    async def _run(self, session: Session, launch: Launch, on_start: Callable[[], None] = lambda: None) -> Exit:
        def started(running: Running) -> None:
            session.kill, session.team.pid = running.kill, running.pid
            on_start()

        session.killed, launch = False, replace(self._mcp_configs.given_to(launch), echo=self.echo)
        return await self.context.launcher.run(launch, session.clock, started)

    @property
    def state_paths(self) -> list[Path]:
        return [(self.context.root / os.path.expanduser(path)).resolve() for path in self.context.settings.config.state]
