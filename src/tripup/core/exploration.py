"""What `tripup explore` found out about a scenario, beyond the verdicts of its trials."""

from msgspec import Struct

GENERATED = "generated"  # the kind of wording that `--generate` makes


class Wording(Struct, frozen=True, omit_defaults=True):
    """The text that the agent was given in place of its task."""

    kind: str  # how it was made: "typos", "paraphrase"
    text: str
    author: str = ""  # the model that wrote it

    @property
    def is_another_task(self) -> bool:
        """Whether this is a new task and not a rewording, so that the baseline does not say what should come of it."""
        return self.kind == GENERATED


class Minimal(Struct, kw_only=True):
    """A failure, made as small as it will go and still fail in the same way."""

    trial: str  # its id
    outcome: str
    check: str
    spec: str  # the --fault value
    faults: int  # how many are left
    wording: Wording | None = None
    shrunk_from: int  # faults; or characters, of a generated input
    complete: bool = True  # False if the budget ran out first
    reruns: int = 0
    confirmed: int = 0  # reruns that failed in the same way
    command: str = ""  # what runs it again


class ReliabilityCell(Struct, kw_only=True):
    """The runs of one kind of wording at one fault rate. Inconclusive ones count towards no figure."""

    wording: str
    rate: float  # the share of calls that the profile aims to fail
    calls: int = 0
    faulted: int = 0  # calls that a fault hit
    runs: int = 0
    passed: int = 0
    succeeded: int = 0  # runs that did the job
    groups: int = 0  # of k runs with one wording
    steady: int = 0  # groups in which every run did the job


class Exploration(Struct, kw_only=True):
    """The results of exploring one scenario: its minimal failures and its reliability figures."""

    budget: int  # the most runs of the agent
    spent: int = 0  # runs of the agent, with those that shrink and confirm
    minimal: list[Minimal] = []
    paths: int = 0  # distinct places off the baseline's path that faults led to
    equivalent: int = 0  # schedules that the agent met as it had met another
    profile: str = ""  # the name of the profile of background failure
    k: int = 1  # of pass^k
    cells: list[ReliabilityCell] = []
