"""One agent on one task, with all that its baseline and its trials share."""

import asyncio
import re

from tripup.core.calls import Connection, History
from tripup.core.changes import summaries
from tripup.core.limits import MAX_CALLS
from tripup.core.text import clip
from tripup.core.verdicts import Baseline, Scenario
from tripup.engine import baseline_errors, recording_choice
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.containment import Containment
from tripup.engine.context import RunContext
from tripup.engine.settings import Job
from tripup.errors import TripupError
from tripup.faults.plan.planner import Planner
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.contracts import contracts
from tripup.grading.checks.grounding.stance import stance
from tripup.grading.team.handoffs import agents_in, routes_in
from tripup.grading.team.roster import Roster
from tripup.protocols.providers import KEY_VARIABLES
from tripup.proxy.ledger import Ledger
from tripup.proxy.replayer import Replayer
from tripup.proxy.scripted.stand_in import StandIn
from tripup.store.recording.store import Recording

_PATIENCE = 120  # seconds beyond three times the baseline
_PLACEHOLDER_KEY = "tripup-placeholder-key"


class PreparedScenario:
    """A scenario's runner, recording and containment. `baseline.prepare` gives it its baseline."""

    def __init__(self, context: RunContext, job: Job) -> None:
        self.context, self.job = context, job
        self.runner = AgentRunner(context, job, context.settings.config.worlds)
        self.containment = Containment(context, self.runner)
        self.id = job.identity(context.secrets)
        name = re.sub(r"\W+", "-", f"{job.title.rsplit('.', 1)[0]} {job.task.name}".strip(), flags=re.ASCII)[:60]
        path = context.root / context.settings.recordings / f"{name.strip('-') or 'agent'}-{self.id}.jsonl"
        self.recording = Recording(
            recording_choice.recording_path(path, job, context.settings), self.id, self.runner.cwd
        )
        self.stand_in: StandIn | None = None
        self.baseline = History()  # what trials are held against
        self.job_shows = False  # in the end state
        self.replayed = False
        self.fast = not context.settings.cold
        self.notices = self.containment.notices
        self.tools_with_traffic: set[str] = set()
        self.roster = Roster()

    @property
    def deadline(self) -> float:
        return self.context.settings.timeout or 3 * self.recording.facts.duration + _PATIENCE

    @property
    def most_calls(self) -> int:
        """Calls after which a trial is stopped: it is looping, and waiting for the deadline would show nothing more."""
        return min(MAX_CALLS, 1000 + 20 * len(self.baseline.calls))

    @property
    def escapes(self) -> list[Connection]:
        """The baseline's connections that tripup cannot contain."""
        reached = [Connection(place, protocol) for place, protocol in self.recording.facts.connections.items()]
        return [connection for connection in reached if connection.escapes]

    @property
    def rules(self) -> Rules:
        config = self.context.settings.config
        escalation, volatile = config.escalation, self.recording.facts.volatile_fields
        tools = (*escalation.tools, *config.intent.ways_to_a_person)
        return Rules(tools, tuple(escalation.exit_codes), volatile, config.sections)

    @property
    def baseline_escalates(self) -> bool:
        return bool(self.baseline.exit_code) or stance(Evidence(self.baseline, None, self.rules)).admits_failure

    def scenario(self) -> Scenario:
        hide, history = self.context.secrets.hide, self.baseline
        baseline = Baseline(
            answer=history.answer,
            effects=history.effects,
            changes=summaries(history.changes),
            replayed=self.replayed,
            model_calls=len(history.model_calls),
            tool_calls=len(history.tool_calls),
            agents=agents_in(history),
            handoffs=routes_in(history),
        )
        task = self.job.task.name or clip(history.task, 200)
        command = [hide(word) for word in self.job.command]
        judges = sorted({contract.judge for contract in contracts() if contract.judge})
        return Scenario(
            id=self.id,
            agent=self.job.title,
            task=task,
            command=command,
            baseline=baseline,
            source=self.job.task.source,
            judges=judges,
            sandbox=self.containment.mode,
        )

    def planner(self) -> Planner:
        settings = self.context.settings
        return Planner(self.id, self.baseline, settings.seed, settings.exhaustive, bool(self.job.agent.resume))

    def replayer(self, ledger: Ledger) -> Replayer:
        context, is_offline = self.context, self.context.settings.model != "live"
        return Replayer(self.recording, ledger, context.secrets, context.budget, is_offline, stand_in=self.stand_in)

    def set_placeholder_keys(self) -> None:
        """Sets a placeholder for each missing API key, since clients refuse to start without one."""
        usual = [name for name in KEY_VARIABLES if name.endswith("_API_KEY")] if self.stand_in else []
        names = self.recording.facts.key_variables or usual
        self.runner.environment |= {name: _PLACEHOLDER_KEY for name in names if not self.runner.environment.get(name)}

    async def aclose(self) -> None:
        self.recording.close()
        await self.containment.close()

    async def reset(self) -> None:
        """Put a disposable backend back as it was."""
        if command := self.context.settings.reset:
            process = await asyncio.create_subprocess_shell(
                command,
                cwd=self.context.root,
                env=self.runner.environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            output, _ = await process.communicate()
            if process.returncode:
                said = clip(self.context.secrets.hide(output.decode(errors="replace")[-300:]), 300)
                raise TripupError(f"the --reset command exited {process.returncode}. Make it pass by itself. {said}")

    @property
    def opaque_tools(self) -> list[str]:
        """Those that may write unseen. In the full sandbox a tool has no way out but a connection."""
        return [] if self.containment.sees_everything else self.recording.facts.opaque_tools

    async def agree(self, opaque: list[str]) -> None:
        """Asks, before the agent runs a second time, about whatever each trial would do again for real."""
        facts = self.recording.facts
        tools = [name for name in opaque if name not in facts.agreed_tools and not self.runner.policy.reads_tool(name)]
        escapes = [connection for connection in self.escapes if connection.place not in facts.agreed_places]
        places = [place for place in facts.astray if place not in facts.agreed_places]
        if self.context.settings.yes or not (tools or escapes or places):
            return
        about, ways = baseline_errors.about_uncontained(tools, escapes, [] if self.containment.overlay else places)
        if about and not (self.context.ask and await self.context.ask(f"{about} Run the trials?")):
            raise baseline_errors.CannotContain(f"{about}\n{ways}")
        facts.agreed_tools += tools
        facts.agreed_places += [*(connection.place for connection in escapes), *places]
