"""Keeps a call that a recording lacks from going to another server because a variable is unset.

A client whose base URL is unset falls back to a default, such as the provider's public API or a production service.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from tripup.core.calls import History
from tripup.errors import TripupError
from tripup.protocols.providers import BASE_URL_VARIABLES
from tripup.proxy.agent_endpoint import LOOPBACK
from tripup.proxy.routes import route
from tripup.store.recording.file import ScenarioFacts
from tripup.store.recording.masks import digest_of


def note_upstreams(facts: ScenarioFacts, history: History, variables: Mapping[str, str]) -> None:
    """Notes which servers a baseline called, and which variables named them."""
    called = {call.origin for call in history.calls if call.origin}
    facts.upstream_variables = sorted(name for name, origin in _origins(variables).items() if origin in called)
    # A server on loopback may have another port in each run, and the recording would change with it.
    facts.upstreams = sorted(digest_of(origin) for origin in called if urlsplit(origin).hostname not in LOOPBACK)


@dataclass(frozen=True)
class UpstreamGuard:
    """Says which servers the calls that a recording lacks may go to."""

    facts: ScenarioFacts
    variables: Mapping[str, str]

    def refusal(self, origin: str) -> str:
        """Returns why nothing may be sent to this origin, or an empty text if it may."""
        unset = [name for name in self.facts.upstream_variables if not self.variables.get(name)]
        if not (unset and origin):
            return ""
        if digest_of(origin) in self.facts.upstreams or origin in _origins(self.variables).values():
            return ""
        return (
            f"not sent to {origin}, since the recording was made with {' and '.join(unset)} set. Set that again, "
            "or pass --refresh-model to record against this server"
        )


def _origins(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the origin in each variable that holds a URL, or the address of a model."""
    origins = {}
    for name, value in variables.items():
        if value and (name in BASE_URL_VARIABLES or value.startswith(("http://", "https://"))):
            try:
                origins[name] = route(name, value).origin
            except TripupError:
                continue
    return origins
