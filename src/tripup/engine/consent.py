"""Asks the user, before the agent runs again, about whatever each run would do again for real."""

from collections.abc import Iterable

from tripup.core.calls import Connection, History
from tripup.engine.scenario import ScenarioSetup
from tripup.errors import TripupError

_MOST_FILES_SHOWN = 10


class CannotContain(TripupError):
    """The agent does something that tripup cannot contain, and the user has not agreed to its being repeated."""

    def __init__(self, message: str, baseline: History | None = None) -> None:
        super().__init__(message)
        self.baseline = baseline  # the run that showed it, if there was one


async def confirm_uncontained(
    setup: ScenarioSetup, tools: Iterable[str], connections: Iterable[Connection], baseline: History | None = None
) -> None:
    """Asks about those of these tools and connections, and of the stray files, that are not yet agreed to.

    Raises CannotContain if the user declines, or if nobody can be asked.
    """
    context = setup.context
    facts = setup.recording.facts
    if setup.containment.sees_everything:  # a tool then has no way out but a connection
        tools = ()
    tools = [name for name in tools if name not in facts.agreed_tools and not setup.runner.policy.reads_tool(name)]
    connections = [connection for connection in connections if connection.place not in facts.agreed_places]
    files = [place for place in facts.uncontained_files if place not in facts.agreed_places]
    if context.settings.yes or not (tools or connections or files):
        return
    uncontained_files = [] if setup.containment.overlay else files
    problem, remedies = describe_uncontained(tools, connections, uncontained_files)
    if problem and not (context.ask and await context.ask(f"{problem} Run the trials?")):
        raise CannotContain(f"{problem}\n{remedies}", baseline)
    facts.agreed_tools += tools
    facts.agreed_places += [connection.place for connection in connections] + files


def describe_uncontained(tools: list[str], connections: list[Connection], files: list[str]) -> tuple[str, str]:
    """Returns what each trial would do again for real, and the ways to go on."""
    problems = []
    remedies = []
    if connections:
        places = ", ".join(map(str, connections))
        problems.append(
            f"The baseline connected to {places}. tripup cannot contain that, so each trial would reach it."
        )
    if any(connection.protocol == "PostgreSQL" for connection in connections):
        remedies.append(
            "  PostgreSQL      pass --database VAR, naming the variable that the agent reads its URL from, and --record"
        )
    if files:
        names = ", ".join(files[:_MOST_FILES_SHOWN])
        problems.append(f"The baseline changed {names}. Without the full sandbox, each trial would too.")
        remedies.append(
            "  a state file    add its path to `state` in tripup.toml; `tripup doctor` says how to get the sandbox"
        )
    if tools:
        reads = ", ".join(f'"tool:{name}"' for name in tools)
        problems.append(
            f"{', '.join(tools)} ran with no traffic that tripup can see. If that writes (to a database, by SMTP), it "
            "cannot be contained, and each trial would write again."
        )
        remedies += [
            f"  only reads      add reads = [{reads}] to tripup.toml",
            "  calls a URL     pass --service VAR, naming the variable that holds it, and --record",
            "  really writes   mark the Python function with @tripup.tool(writes=True), and pass --record",
        ]
    return " ".join(problems), "\n".join([*remedies, "  safe to repeat  pass --yes"])
