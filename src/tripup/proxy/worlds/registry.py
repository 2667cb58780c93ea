"""The worlds of one scenario, and the addresses at which its agent finds them."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from tripup.core.end_state import EndState
from tripup.errors import TripupError
from tripup.proxy.session import Session
from tripup.proxy.worlds.hosting import hosted
from tripup.proxy.worlds.instance import Instance
from tripup.proxy.worlds.loading import load_world
from tripup.proxy.worlds.world import World

_ORIGIN = re.compile(r"(https?)://([\w.-]+)(?::(\d+))?/?")
_PORTS = {"http": "80", "https": "443"}


class WorldRegistry:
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
                names[source], self.worlds[name] = name, world
            self._origins |= dict.fromkeys(self._origins_of(place, names[source]), names[source])

    def _origins_of(self, place: str, name: str) -> list[str]:
        if place.isidentifier():
            host = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "world"
            self.variables[place] = f"http://{host}.invalid"  # which never resolves
            return [self.variables[place]]
        if not (found := _ORIGIN.fullmatch(place.lower())):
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
        return self._targets(writes=False, by_get=False)

    def _targets(self, writes: bool, by_get: bool) -> tuple[str, ...]:
        return tuple(
            f"http:{one.method} {re.sub(r'[{][^}]*[}]', '*', one.path)}"
            for world in self.worlds.values()
            for one in world.operations.values()
            if (one.writes, one.method == "GET") == (writes, by_get)
        )

    @asynccontextmanager
    async def opened(self, session: Session) -> AsyncIterator[None]:
        """Gives the session a fresh copy of each world, and on leaving, their end state."""
        async with AsyncExitStack() as stack:
            instances = []
            for name, world in self.worlds.items():
                instances.append(stack.enter_context(closing(Instance(name, world, session.clock.now))))
                double = await stack.enter_async_context(hosted(instances[-1]))
                session.doubles |= {origin: double for origin, there in self._origins.items() if there == name}
            yield
            for instance in instances:
                state, earlier = instance.end_state(), session.end_state or EndState()
                session.end_state = EndState(earlier.changes + state.changes, earlier.broken + state.broken)
                if instance.defect:
                    session.give_up(instance.defect)
