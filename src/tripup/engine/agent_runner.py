"""Runs a job's agent once behind the proxy."""

import asyncio
import copy
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from string import Template

import msgspec

from tripup.core.calls import History
from tripup.engine import stopping
from tripup.engine.agent_code import CodeNames
from tripup.engine.call_stacks import CallStacks
from tripup.engine.context import RunContext, dotenv
from tripup.engine.run_plan import Confinement, RunPlan, RunResult
from tripup.engine.server_agent import PORT_PLACE, ServerConversation, free_port
from tripup.engine.settings import Job
from tripup.engine.transcript import history_of, stray_files
from tripup.engine.turns import CONVERSATION_PLACE, FixedTurns, ProcessRun, TurnResult, TurnSource, UserTurn
from tripup.grading.team.roster import Roster
from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.classify import Policy
from tripup.proxy.doubles import Double
from tripup.proxy.failover import AlternateProvider, alternate_named, check_keys
from tripup.proxy.gateway import Gateway, Network
from tripup.proxy.mcp.config_file import ConfigFiles
from tripup.proxy.routes import Routes
from tripup.proxy.session import Session
from tripup.proxy.worlds.registry import WorldRegistry
from tripup.sandbox.process.interfaces import Clock, Exit, Launch, Running

_MOST_RESTARTS = 20


class AgentRunner:
    """Knows how to start one job's agent, and routes its traffic through the proxy."""

    def __init__(self, context: RunContext, job: Job, worlds: Mapping[str, str] = {}, echo: bool = False) -> None:
        """A real job is given no `worlds`, whatever the config says. With `echo`, output is passed on as it comes."""
        config = context.settings.config
        self.context = context
        self.job = job
        self.cwd = (context.root / job.agent.cwd).resolve()
        self.resumes = bool(job.agent.resume)  # started again, the agent goes on from where it was
        self.worlds = WorldRegistry(context.root, worlds)

        inherited = {**dotenv(self.cwd), **context.environment, **self.worlds.variables}
        own = {name: Template(value).safe_substitute(inherited) for name, value in job.agent.env.items()}
        self.environment = {**context.environment, **own}
        # These include the variables that the agent may load from .env by itself.
        self.known_variables = {**inherited, **own, **self.worlds.variables}

        services = [*config.services, *job.agent.services, *self.worlds.variables]
        routes = Routes(self.known_variables, services, context.token)
        self.network = Network(routes, context.upstream, context.secrets, context.authority)
        self.policy = Policy((*config.reads, *self.worlds.reads), (*config.writes, *self.worlds.writes), config.undo)

        mcp_files = [context.root / file for file in config.mcp_config]
        self._mcp_configs = ConfigFiles(mcp_files, context.scratch, context.secrets)
        self._echo = echo
        self._stacks = CallStacks(CodeNames(job.agent.words, context.root, self.cwd))
        self._signed_names: dict[bytes, str] = {}  # of agents, which the first run learns for the next
        self._ports_taken: set[int] = set()
        self._fixed_port = asyncio.Lock()

    @property
    def state_paths(self) -> list[Path]:
        """The files and folders that `state` names in the config."""
        return [(self.context.root / os.path.expanduser(path)).resolve() for path in self.context.settings.config.state]

    def reworded(self, text: str) -> "AgentRunner":
        """Returns a copy of this runner, in which the agent is given this in place of its task."""
        return self.with_job(self.job.reworded(text))

    def with_job(self, job: Job) -> "AgentRunner":
        """Returns a copy of this runner for the same agent, given its task in another way."""
        runner = copy.copy(self)
        runner.job = job
        return runner

    def resuming(self) -> "AgentRunner":
        """Returns a copy of this runner for an agent that is known to keep a session."""
        runner = copy.copy(self)
        runner.resumes = True
        return runner

    def with_policy(self, policy: Policy) -> "AgentRunner":
        """Returns a copy of this runner that treats calls by another policy."""
        runner = copy.copy(self)
        runner.policy = policy
        return runner

    def with_defaults(self, variables: Mapping[str, str]) -> "AgentRunner":
        """Returns a copy of this runner that also sets these variables, where they are unset or empty."""
        missing = {name: value for name, value in variables.items() if not self.environment.get(name)}
        runner = copy.copy(self)
        runner.environment = self.environment | missing
        return runner

    async def run(self, plan: RunPlan, confinement: Confinement | None = None) -> RunResult:
        """Runs the agent once. With no `confinement` the run is as real as one by hand."""
        clock = self.context.launcher.clock(plan.fast)
        async with self.worlds.opened(clock.now) as worlds:
            result = await self.run_session(self._session(plan, clock, worlds.doubles), plan, confinement)
            result.history.end_state = worlds.end_state()
            result.history.trouble = result.history.trouble or worlds.defect
        return result

    async def run_session(self, session: Session, plan: RunPlan, confinement: Confinement | None = None) -> RunResult:
        """Runs the agent once in a session that the caller has built, as a real job does."""
        async with Gateway(session, self.network) as gateway:
            launch = self._launch(gateway, plan, confinement)
            turns = plan.turns or FixedTurns(self.job.task.texts)
            if self.job.agent.server:
                processes = await self._run_server(session, launch, turns, confinement)
            else:
                processes = await self._run_command(session, launch, turns, confinement, plan.baseline)

        exits = _with_all_traces([process.exit for process in processes])
        if confinement and confinement.sandbox.intercepts:
            # The supervisor's account of the connections is whole, and that of the hooks adds nothing.
            exits[-1] = replace(exits[-1], connections=[])
        strays = stray_files(exits[-1], self._writable_places(confinement))
        history = history_of(self.job, session, exits, plan.baseline, self.context.secrets.hide_output, strays)
        self._stacks.add_to(history, session.sent, exits, is_first_run=plan.notes_code)
        return RunResult(
            history=history,
            exit=exits[-1],
            launch=processes[-1].launch,
            roster=session.team.roster,
            tools_with_traffic=frozenset(session.functions.with_traffic),
            main_model=_main_model(session),
            stray_files=strays,
            ran_away=session.ran_away,
        )

    def _session(self, plan: RunPlan, clock: Clock, doubles: Mapping[str, Double]) -> Session:
        if plan.roster:
            roster = plan.roster.copy()
        else:
            roster = Roster(declared=self.context.settings.config.team, signed=self._signed_names)
        return Session(
            plan.resolver,
            clock,
            plan.schedule,
            plan.ledger,
            self.policy,
            most_calls=plan.most_calls,
            doubles=doubles,
            observation=plan.observation,
            approver=plan.approver,
            alternate_provider=self._alternate_provider(),
            roster=roster,
            team_mode=plan.team_mode,
            listener=plan.listener,
        )

    def _alternate_provider(self) -> AlternateProvider | None:
        """Returns the other provider that `--models` asks for, if it names one."""
        alternate = alternate_named(self.policy.model, self.context.settings.config.rescue)
        if alternate is None:
            return None
        check_keys([alternate], self.known_variables, self.context.secrets)
        return AlternateProvider(alternate, self.known_variables, self.context.upstream)

    def _launch(self, gateway: Gateway, plan: RunPlan, confinement: Confinement | None) -> Launch:
        environment = self.environment | gateway.variables
        launch = Launch(self.job.command, self.cwd, environment, gateway.ports, plan.deadline, plan.seed, plan.fast)
        launch = replace(launch, notes_code=plan.notes_code)
        if confinement is None:
            return launch
        sandbox = confinement.sandbox
        gateway.guard(sandbox.supervisor, confinement.access)
        return replace(launch, env=environment | sandbox.variables, sandbox=sandbox if sandbox.is_active else None)

    def _writable_places(self, confinement: Confinement | None) -> list[Path]:
        """Returns the places whose files are put back after a trial, or are temporary."""
        if confinement and confinement.sandbox.layer:
            return [Path("/")]
        return [self.cwd, self.context.scratch.parent, *self.state_paths]

    async def _run_command(
        self,
        session: Session,
        launch: Launch,
        turns: TurnSource,
        confinement: Confinement | None,
        baseline: History | None,
    ) -> list[ProcessRun]:
        """Runs one process a turn. One that a fault stops may be started again, with its files and the ledger kept."""
        processes: list[ProcessRun] = []
        while turn := turns.next_turn(session):
            was_refused = False
            for attempt in range(_MOST_RESTARTS):
                this_launch = self._launch_of_turn(launch, turn, session.clock, is_restart=attempt > 0)
                ended = await self._run_process(session, this_launch, confinement)
                launch = _reseeded(launch)
                restarts = self._settle_interruption(session, ended, baseline)
                if restarts and not session.killed:  # a traceback from Ctrl-C would read as the next process's crash
                    ended = replace(ended, stderr="")
                processes.append(ProcessRun(this_launch, ended))
                if attempt and not was_refused and ended.code is not None and stopping.ends_on_an_orphan(session):
                    was_refused = True  # one more start shows whether the saved session is spoilt for good
                elif not restarts:
                    break
            last = processes[-1]
            if not await turns.turn_ended(session, TurnResult(last.exit.stdout, last.exit.code, last)):
                break
            if any(one.stopped and not one.restarted for one in session.interruptions):
                break
        return processes

    def _settle_interruption(self, session: Session, ended: Exit, baseline: History | None) -> bool:
        """Notes how a process ended if a fault signalled it, and returns whether the agent is to be started again."""
        if not (session.killed or session.signalled.is_set()):
            return False
        session.signalled.clear()
        interruption = session.interruptions[-1]
        stopping.note_exit(session, interruption, ended, baseline)
        is_server = self.job.agent.server is not None
        interruption.restarted = session.killed or (interruption.stopped and (self.resumes or is_server))
        return interruption.restarted

    def _launch_of_turn(self, launch: Launch, turn: UserTurn, clock: Clock, is_restart: bool) -> Launch:
        words = self._words(is_restart or turn.resumes)
        if turn.conversation is not None:
            words = [word.replace(CONVERSATION_PLACE, str(turn.conversation)) for word in words]
            launch = replace(launch, env=launch.env | {"TRIPUP_CONVERSATION": str(turn.conversation)})
        if turn.timeout is not None:
            launch = replace(launch, deadline=clock.now() + turn.timeout)
        return replace(launch, command=self.job.with_task(words, turn.text), fast=launch.fast and not turn.cold)

    async def _run_server(
        self, session: Session, launch: Launch, turns: TurnSource, confinement: Confinement | None
    ) -> list[ProcessRun]:
        """Starts the agent's server, and sends it each turn. One that a fault kills is started again."""
        agent = self.job.agent
        assert agent.server
        conversation = self._conversation(session, turns)
        port = str(conversation.url.port)
        own_variables = {name: launch.env[name].replace(PORT_PLACE, port) for name in agent.env}
        launch = replace(launch, env=launch.env | own_variables | {"PORT": port}, serves=int(port))
        processes: list[ProcessRun] = []
        self._ports_taken.add(conversation.port)
        try:
            async with nullcontext() if PORT_PLACE in agent.server.url else self._fixed_port:
                for attempt in range(_MOST_RESTARTS):
                    command = [word.replace(PORT_PLACE, port) for word in self._words(is_restart=attempt > 0)]
                    launch = replace(launch, command=command)
                    started = asyncio.Event()
                    server = asyncio.create_task(self._run_process(session, launch, confinement, started.set))
                    processes.append(ProcessRun(launch, await conversation.hold(server, started)))
                    launch = _reseeded(launch)
                    if not self._settle_interruption(session, processes[-1].exit, None):
                        break
        finally:
            self._ports_taken.discard(conversation.port)
        # The last process's output holds the answers of every turn.
        earlier = [ProcessRun(process.launch, replace(process.exit, stdout="")) for process in processes[:-1]]
        return [*earlier, processes[-1]]

    def _words(self, is_restart: bool) -> list[str]:
        return self.job.agent.resume_words if is_restart else self.job.agent.words

    def _conversation(self, session: Session, turns: TurnSource) -> ServerConversation:
        server = self.job.agent.server
        assert server
        headers = {name: Template(text).safe_substitute(self.known_variables) for name, text in server.headers.items()}
        server = msgspec.structs.replace(server, headers=headers)
        return ServerConversation(server, turns, free_port(self._ports_taken), session)

    async def _run_process(
        self,
        session: Session,
        launch: Launch,
        confinement: Confinement | None,
        on_start: Callable[[], None] = lambda: None,
    ) -> Exit:
        def started(running: Running) -> None:
            signals = {"SIGTERM": running.terminate, "SIGINT": running.interrupt}
            session.agent_started(running.pid, running.kill, signals)
            on_start()

        launch = replace(self._mcp_configs.given_to(launch), echo=self._echo)
        grace = asyncio.create_task(stopping.kill_after_grace(session))
        try:
            ended = await self.context.launcher.run(launch, session.clock, started)
        finally:
            grace.cancel()
        if confinement:
            confinement.on_files_written(ended.files_written)
        return ended


def _main_model(session: Session) -> AgentEndpoint | None:
    """Returns the model that was sent the most messages and tools. A small one may only write titles."""
    sizes: Counter[str] = Counter()
    for call in session.calls:
        if call.request and not call.failed:
            sizes[call.request.model] += len(call.request.messages) + len(call.request.tools)
    if not sizes:
        return None
    return session.model_endpoints.get(max(sorted(sizes), key=sizes.__getitem__))


def _reseeded(launch: Launch) -> Launch:
    """Returns the launch with the next seed.

    A new process draws new random keys in production too, and a repeated one would hide a double write.
    """
    if launch.seed is None:
        return launch
    return replace(launch, seed=launch.seed + 1)


def _with_all_traces(exits: list[Exit]) -> list[Exit]:
    """Returns the exits, with the last also answering for what the earlier ones wrote and reached."""
    files = dict.fromkeys(file for exit in exits for file in exit.files_written)
    connections = dict.fromkeys(place for exit in exits for place in exit.connections)
    code = [file for exit in exits for file in exit.code_files]
    return [*exits[:-1], replace(exits[-1], files_written=list(files), connections=list(connections), code_files=code)]
