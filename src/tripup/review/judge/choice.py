"""Chooses the judge of a run from `--judge`: the agent's own model, a named one, or none."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.model_client import Endpoint
from tripup.proxy.replayer import Budget
from tripup.proxy.upstream import Upstream
from tripup.review.judge.judge import Judge
from tripup.review.judge.reader import AUTO, OFF, NoJudge, Reader
from tripup.review.judge.replies import ReplyStore
from tripup.store.recording.secrets import Secrets

_KEY_VARIABLE = "TRIPUP_JUDGE_KEY"
_OFFLINE = "no reading was recorded; run once with --model live"


@dataclass
class Judges:
    """Gives each scenario its judge. Scenarios that use one model share it, and so its test and its replies."""

    choice: str  # "auto", "off", or the name of a model; "" is off
    variables: Mapping[str, str]
    store: ReplyStore
    upstream: Upstream
    budget: Budget
    secrets: Secrets
    offline: bool
    _named: Endpoint | None = field(init=False, default=None)
    _judges: dict[tuple[str, str], Judge] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        """Raises TripupError now, before any run, if the name is not that of a model."""
        if self.choice not in (AUTO, OFF, ""):
            self._named = Endpoint.named(self.choice, self.variables, "--judge", _KEY_VARIABLE)

    def for_agent(self, own: AgentEndpoint | None, variables: Mapping[str, str] = {}, barred: str = "") -> Reader:
        """Returns the judge of an agent that calls this model, and runs with these variables.

        `barred` says why the agent's own model may not be asked, if it may not.
        """
        if self._named:
            return self._judge(self._named)
        if self.choice != AUTO:
            return NoJudge("the judge is off")
        if own is None:
            return NoJudge("the agent calls no model; name one with --judge")
        if not own.uses_an_api_key(variables):
            return self._judge(
                own, "the agent signs in with no API key, and tripup never uses a login; pass --judge MODEL"
            )
        return self._judge(own, barred)

    def _judge(self, endpoint: Endpoint | AgentEndpoint, barred: str = "") -> Judge:
        key = (endpoint.model, endpoint.url)
        if key not in self._judges:
            barred = _OFFLINE if self.offline else barred
            self._judges[key] = Judge(endpoint, self.store, self.upstream, self.budget, self.secrets, barred)
        return self._judges[key]
