"""The worlds of one scenario, and the addresses at which its agent finds them."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from tripup.core.end_state import EndState
from tripup.errors import TripupError
from tripup.proxy.doubles import Double
from tripup.proxy.worlds.hosting import hosted
from tripup.proxy.worlds.instance import Instance
from tripup.proxy.worlds.loading import load_world
from tripup.proxy.worlds.world import World

_ORIGIN = re.compile(r"(https?)://([\w.-]+)(?::(\d+))?/?")
_PORTS = {"http": "80", "https": "443"}


@dataclass(frozen=True)
class OpenWorlds:
    """The copies of a scenario's worlds that one run has."""

    doubles: Mapping[str, Double]  # by the origin that each stands in for
    instances: list[Instance]

    def end_state(self) -> EndState | None:
        """Returns what the run changed in them all, or None if there are none."""
        if not self.instances:
            return None
        states = [instance.end_state() for instance in self.instances]
        changes = [change for state in states for change in state.changes]
        return EndState(changes, [promise for state in states for promise in state.broken])

    @property
    def defect(self) -> str:
        """What went wrong in a world's own code, if anything did."""
        return next((instance.defect for instance in self.instances if instance.defect), "")


class WorldRegistry:
    """Loads a scenario's worlds once, and opens fresh copies of them for each run."""

    def __init__(self, root: Path, wanted: Mapping[str, str]) -> None:
        """`wanted` gives the source of a world for each variable or origin. One source is one world."""
        self.variables: dict[str, str] = {}
        self.worlds: dict[str, World] = {}
        self._origins: dict[str, str] = {}  # the name of the world at each
        names: dict[str, str] = {}
        for place, source in wanted.items():
            if source not in names:
                name, world = load_world(root, source)
                if name in self.worlds:
                    raise TripupError(f'two worlds are named "{name}". Rename one of their files.')
                names[source] = name
                self.worlds[name] = world
            self._origins |= dict.fromkeys(self._origins_of(place, names[source]), names[source])

    def _origins_of(self, place: str, name: str) -> list[str]:
        """Returns each spelling of the origin at which a world stands. For a variable it makes one up."""
        if place.isidentifier():
            host = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "world"
            self.variables[place] = f"http://{host}.invalid"  # which never resolves
            return [self.variables[place]]
        found = _ORIGIN.fullmatch(place.lower())
        if not found:
            raise TripupError(
                f"a world stands in for a variable such as SHOP_URL, or an origin such as https://api.example.com, "
                f'with no path; "{place}" is neither.'
            )
        scheme, host, port = found.groups()
        usual = [f"{scheme}://{host}"] if port in (None, _PORTS[scheme]) else []
        return [*usual, f"{scheme}://{host}:{port or _PORTS[scheme]}"]

    @property
    def writes(self) -> tuple[str, ...]:
        """The routes that write though their method says otherwise, as targets."""
        return self._targets(writes=True, by_get=True)

    @property
    def reads(self) -> tuple[str, ...]:
        """The routes that only read though their method says otherwise, as targets."""
        return self._targets(writes=False, by_get=False)

    def _targets(self, writes: bool, by_get: bool) -> tuple[str, ...]:
        return tuple(
            f"http:{one.method} {re.sub(r'[{][^}]*[}]', '*', one.path)}"
            for world in self.worlds.values()
            for one in world.operations.values()
            if (one.writes, one.method == "GET") == (writes, by_get)
        )

    @asynccontextmanager
    async def opened(self, now: Callable[[], float]) -> AsyncIterator[OpenWorlds]:
        """Opens a fresh copy of each world for one run. `now` reads the agent's clock."""
        async with AsyncExitStack() as stack:
            instances = []
            doubles: dict[str, Double] = {}
            for name, world in self.worlds.items():
                instance = stack.enter_context(closing(Instance(name, world, now)))
                instances.append(instance)
                double = await stack.enter_async_context(hosted(instance))
                doubles |= {origin: double for origin, there in self._origins.items() if there == name}
            yield OpenWorlds(doubles, instances)
