"""Makes an agent's request into one that another model takes, in the same dialect or in another."""

from typing import NamedTuple

from tripup.protocols import DIALECTS, Dialect
from tripup.protocols.loose_json import Json
from tripup.protocols.target_rules import TargetRule, apply_rules, known_rules, remedies
from tripup.protocols.translate import translate

_RESPONSES = {"openai-chat": "openai-responses", "azure-chat": "azure-responses"}


class WireRequest(NamedTuple):
    """A request as it is sent."""

    dialect: Dialect
    path: str
    body: Json


class Fitted(NamedTuple):
    """A request that is ready for its target."""

    request: WireRequest
    losses: list[str]  # each a phrase for a person, naming something that the target will not get


class Target:
    """A model to which requests are switched, and the rules that its refusals have shown it to need."""

    def __init__(self, dialect: str = "", model: str = "") -> None:
        """The dialect and the model are by default the agent's."""
        self._dialect = DIALECTS[dialect] if dialect else None
        self._model = model
        self._learned: list[TargetRule] = []

    def fit(self, asked: WireRequest) -> Fitted:
        """Returns the agent's request as the target should get it."""
        return self._fit(asked, self._learned)

    def learn(self, asked: WireRequest, sent: WireRequest, refusal: str) -> bool:
        """Takes up the rule that answers a refusal of `sent`. Returns whether `fit` now gives another request."""
        if not refusal:
            return False
        if self.fit(asked).request != sent:  # another call has been refused meanwhile
            return True
        for rule in remedies(refusal, sent.dialect.protocol, sent.body):
            if self._fit(asked, [*self._learned, rule]).request != sent:
                self._learned.append(rule)
                return True
        return False

    def _fit(self, asked: WireRequest, learned: list[TargetRule]) -> Fitted:
        request = asked.dialect.read_request(asked.path, asked.body)
        dialect = self._dialect or asked.dialect
        model = self._model or request.model
        # A request that was written for this very model is changed only once it has been refused.
        is_new = dialect is not asked.dialect or model != request.model
        rules = [rule for rule in known_rules() if rule in learned or (is_new and rule.knows(model))]
        rules += [rule for rule in learned if rule not in rules]

        if dialect is not asked.dialect:
            path, body, losses = translate(request, asked.dialect, dialect, model)
        else:
            path, body = asked.path, asked.body
            if self._model:
                path, body = dialect.with_model(path, body, model)
            losses = []
            if request.previous_id:
                losses.append("the earlier conversation, which the first provider holds")
        if any(rule.use_responses and rule.suits(dialect.protocol, body) for rule in rules):
            dialect = DIALECTS[_RESPONSES[dialect.name]]
            path, body, losses = translate(request, asked.dialect, dialect, model)
        body, more_losses = apply_rules(rules, dialect.protocol, body)
        return Fitted(WireRequest(dialect, path, body), list(dict.fromkeys([*losses, *more_losses])))
