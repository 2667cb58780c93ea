"""The faults of a SQLite file and of a PostgreSQL server."""

from tripup.core.calls import Seam, Source
from tripup.faults.actions import Action, Disconnect
from tripup.faults.base import CONTENTION, Hit, fault
from tripup.faults.local_actions import Lock

_A_MOMENT = 0.05  # seconds


@fault(
    "sqlite-locked",
    seams={Seam.SQLITE},
    family="refusal",
    reaches=False,
    options={"seconds": 20.0},  # longer than the 5 s that most drivers wait
    turns=[{}, {"seconds": 90.0}],
    seen=[
        "https://github.com/Kilo-Org/kilocode/issues/8841",
        "https://github.com/stablyai/orca/issues/14133",
        "https://github.com/arm/metis/pull/312",
    ],
)
def sqlite_locked(hit: Hit) -> Action:
    """Another program holds the database's lock for `seconds`. A driver that waits less says "database is locked"."""
    return Lock(hit.options["seconds"])


@fault(
    "sqlite-busy",
    seams={Seam.SQLITE},
    family=CONTENTION,
    reaches=False,
    seen=[
        "https://github.com/anomalyco/opencode/issues/21215",
        "https://github.com/axisrow/tg_content_factory/pull/600",
        "https://github.com/holon-run/holon/issues/1781",
    ],
)
def sqlite_busy(hit: Hit) -> Action | None:
    """Another program writes to the database for 50 ms, as is usual. An agent must wait that long, and finish.

    A sweep hits the last write to each database.
    """
    call = hit.call
    local = hit.baseline.local if hit.baseline else []
    is_last = not any(other.target == call.target and other.place > call.place for other in local)
    if hit.planning and not (call.write and is_last):
        return None
    return Lock(_A_MOMENT)


@fault(
    "postgres-drop",
    seams={Seam.POSTGRES},
    family="connection",
    reaches=False,
    seen=[
        "https://github.com/truera/trulens/issues/470",
        "https://github.com/ooni/backend/issues/355",
        "https://github.com/langchain-ai/langgraph/pull/6107",
    ],
)
def postgres_drop(hit: Hit) -> Action:
    """The connection drops before the server gets the statement, and an open transaction is rolled back."""
    return Disconnect()


@fault(
    "postgres-lost-commit",
    seams={Seam.POSTGRES},
    family="connection",
    seen=["https://github.com/get-convex/convex-backend/pull/559", "https://github.com/ansperson/maestro/issues/10"],
)
def postgres_lost_commit(hit: Hit) -> Action | None:
    """The transaction commits, then the connection drops before the agent hears of it.

    A sweep tries it only under `--database`, where a second write goes to the trial's own copy and can be seen.
    """
    if hit.call.target != "postgres:commit" or (hit.planning and hit.call.source is Source.LIVE):
        return None
    return Disconnect()
