"""What one run of the agent is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tripup.core.calls import History
from tripup.core.limits import MAX_CALLS
from tripup.engine.turns import TurnSource
from tripup.faults.plan.schedule import Schedule
from tripup.grading.team.roster import Roster
from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.connections import Access
from tripup.proxy.exchange import Resolver
from tripup.proxy.ledger import Ledger
from tripup.proxy.session_parts import Approver, Observation, SessionListener, TeamMode, no_approver
from tripup.sandbox.process.interfaces import Exit, Launch
from tripup.sandbox.sandbox import Sandbox


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """How one run is to go: who answers its calls, which faults fire, and its limits."""

    resolver: Resolver
    ledger: Ledger
    schedule: Schedule = field(default_factory=Schedule)
    fast: bool = False  # with warm forks and the virtual clock
    deadline: float | None = None  # seconds, on the agent's clock
    seed: int | None = None  # for the agent's `random`
    most_calls: int = MAX_CALLS
    baseline: History | None = None  # its answer shows where to find this run's in the output
    approver: Approver = no_approver
    team_mode: TeamMode = TeamMode.DISCOVER
    roster: Roster | None = None  # the baseline's agents, for `TeamMode.EXPECT`
    observation: Observation = field(default_factory=Observation)
    listener: SessionListener | None = None
    watches_local: bool = False  # its history is to hold every local call, so that faults can be aimed at them
    tries_next_run: bool = False  # if it may leave a session, the agent is then started on that once more
    turns: TurnSource | None = None  # None: those of the job's task
    notes_code: bool = False  # the hooks record which files of the agent's own code it loads


@dataclass(frozen=True)
class Confinement:
    """The sandbox that a run is held in."""

    sandbox: Sandbox
    access: Access
    on_files_written: Callable[[list[str]], None]  # told after each process, so that a cut-short run is undone too


@dataclass
class RunResult:
    """What one run of the agent gave."""

    history: History
    exit: Exit  # of its last process, with the files and connections of them all
    launch: Launch  # of its last process
    roster: Roster  # the agents that were seen
    tools_with_traffic: frozenset[str]  # the function tools whose effects showed at a seam
    main_model: AgentEndpoint | None  # the model that it sent most to
    stray_files: list[str]  # written outside the places that are put back
    ran_away: bool  # it was stopped for making too many calls
    ports: set[int] = field(default_factory=set)  # on which it started servers of its own
    disturbed: bool = False  # in the portable mode: another trial changed a file meanwhile
    written_texts: dict[str, str] = field(default_factory=dict)  # of a poisoned soak: the files that it left
