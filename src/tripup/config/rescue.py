"""The [rescue] table, for real jobs, and the [approval] table, for testing an agent's own rescue."""

import math
import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from tripup.errors import TripupError, did_you_mean

Answer = Literal["grant", "deny", "silent"]
_NEXT_KEY = re.compile(r",\s*(?=[\w-]+=)")
_ALTERNATE_KEYS = ("dialect", "model", "key")
_LONGEST_LOWER_CASE_VARIABLE = 30  # a longer `key` that is not in capitals is probably the key itself


def is_url(text: str) -> bool:
    """Returns whether a text is an http or https address."""
    try:
        url = urlsplit(text)
        if url.scheme not in ("http", "https") or not url.hostname:
            return False
        return url.port != 0 and len(text.split()) == 1  # reading a bad port raises ValueError
    except ValueError:
        return False


class Alternate(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True, kw_only=True):
    """Another provider, to which a job may be switched when its own fails."""

    name: str
    url: str  # the base URL, as its own SDK would take it
    dialect: str = ""  # by default, the agent's
    model: str = ""  # by default, the agent's
    key: str = ""  # the variable that holds its key

    def __post_init__(self) -> None:
        from tripup.protocols import DIALECTS

        if not (self.name.strip() and self.name.isprintable()):
            raise ValueError('`name` must be text on one line, such as "backup"')
        if not is_url(self.url):
            raise ValueError('`url` must be an http or https address, such as "https://api.anthropic.com"')
        if "@" in urlsplit(self.url).netloc or "?" in self.url:
            raise ValueError("`url` goes on the record, so it takes no login or query. Name a variable in `key`")
        if self.dialect and self.dialect not in DIALECTS:
            hint = did_you_mean(self.dialect.lower(), DIALECTS).removesuffix(".")
            raise ValueError(f'there is no dialect named "{self.dialect}". {hint}')
        looks_like_a_secret = len(self.key) > _LONGEST_LOWER_CASE_VARIABLE and not self.key.isupper()
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self.key) or looks_like_a_secret:
            raise ValueError('`key` is the name of a variable, such as "ANTHROPIC_API_KEY", and never the key itself')

    @property
    def key_variable(self) -> str:
        """The variable that holds its key: `key`, or by default such as BACKUP_API_KEY for the name "backup"."""
        return self.key or re.sub(r"\W", "_", self.name).upper() + "_API_KEY"


class Rescue(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[rescue]` table: the alternates of a real job, and how long to wait at each stage."""

    alternate: list[Alternate] = []  # in the order in which they are proposed
    wait: float = 10.0  # seconds for a failure to pass by itself
    approval_timeout: float = 3600.0  # seconds for a person to decide
    retry_every: float = 30.0  # seconds between tries of the failed provider, while a person is asked
    reply_timeout: float = 600.0  # seconds for the model, which is as long as the official SDKs wait
    webhook: str = ""  # where each proposal is announced

    def __post_init__(self) -> None:
        if not 0 <= self.wait < math.inf:
            raise ValueError("`wait` is a number of seconds, from 0")
        if not (self.approval_timeout > 0 and self.reply_timeout > 0 and 0 < self.retry_every < math.inf):
            raise ValueError("`approval_timeout`, `reply_timeout` and `retry_every` are seconds, above 0")
        if self.webhook and not (is_url(self.webhook) or self.webhook.startswith("$")):
            raise ValueError('`webhook` must be an http or https address, or a variable such as "$SLACK_HOOK"')
        names = [alternate.name for alternate in self.alternate]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f'there is more than one alternate named "{name}"')


class ApprovalConfig(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[approval]` table: how an agent under test asks for approval, and what it is answered."""

    tools: list[str] = []  # targets by which the agent asks a person
    answer: Answer = "grant"  # what the scripted approver does; `granted` and `denied` are its replies
    granted: str = '{"approved": true, "status": "approved", "by": "scripted approver"}'
    denied: str = '{"approved": false, "status": "denied", "by": "scripted approver"}'
    required: bool | None = None  # for a change of provider or model; by default, whenever there are `tools`

    @property
    def is_required(self) -> bool:
        """Whether the agent must have approval before it changes provider or model."""
        if self.required is None:
            return bool(self.tools)
        return self.required


def parse_alternate(text: str) -> Alternate:
    """Parses a value of `--alternate`: `NAME=URL`, and then any of `,dialect=`, `,model=` and `,key=`."""
    first, *pairs = _NEXT_KEY.split(text.strip())
    name, equals, url = first.partition("=")
    if not equals or "://" in name:
        raise TripupError("--alternate: write NAME=URL, such as backup=https://eu.example.com/v1")
    keys = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if key not in _ALTERNATE_KEYS:
            raise TripupError(f'--alternate {name}: there is no key "{key}". {did_you_mean(key, _ALTERNATE_KEYS)}')
        keys[key] = value.strip()
    try:
        return Alternate(name=name.strip(), url=url.strip(), **keys)
    except ValueError as error:
        raise TripupError(f"--alternate {name}: {error}") from None
