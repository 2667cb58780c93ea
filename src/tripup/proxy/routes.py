"""The environment that leads an agent to the proxy, and where each of its addresses really goes."""

import base64
import hmac
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tripup.errors import TripupError, did_you_mean
from tripup.protocols.providers import BASE_URL_VARIABLES, SYNONYMS
from tripup.proxy.certificates import CA_VARIABLES

PREFIX = "/_tripup/"
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_NEVER_PROXIED = "169.254.169.254,169.254.170.2,metadata.google.internal"  # where cloud SDKs find their credentials
_SIGNED = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT", "ANTHROPIC_BEDROCK_BASE_URL")


@dataclass(frozen=True)
class Route:
    """The real address that an environment variable held, which the proxy stands in for."""

    variable: str
    origin: str
    rest: str  # the path and query that the variable held
    login: str = ""  # "user:password@"

    def upstream_path(self, path: str) -> str:
        """Returns the path to send upstream for one that the agent asked for."""
        # The Vercel AI SDK adds /v1 only if it sees Anthropic's own address, which the route has hidden from it.
        is_bare = self.origin == BASE_URL_VARIABLES["ANTHROPIC_BASE_URL"] and path.startswith(("/messages", "/files"))
        if is_bare:
            return f"/v1{path}"
        return path or "/"


def route(variable: str, value: str) -> Route:
    """Reads a variable's value as a route. Raises `TripupError` if it is no HTTP URL."""
    has_scheme = "://" in value
    try:
        url = urlsplit(value.strip() if has_scheme else f"http://{value.strip()}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or " " in url.netloc:
            raise ValueError
    except ValueError:
        raise TripupError(f"{variable} does not hold an http or https URL. Set it to the service's address.") from None
    login, _, host = url.netloc.rpartition("@")
    if variable == "OLLAMA_HOST" and not has_scheme and url.port is None:
        host += ":11434"
    rest = url.path
    if url.query:
        rest += f"?{url.query}"
    if login:
        login += "@"
    return Route(variable, f"{url.scheme}://{host}", rest, login)


def _model_routes(environment: Mapping[str, str]) -> list[Route]:
    routes = []
    for variable, default in BASE_URL_VARIABLES.items():
        synonyms = next((group for group in SYNONYMS if variable in group), ())
        value = environment.get(variable)
        if not value and not any(map(environment.get, synonyms)):
            value = default
        # A signature covers the address. Without the key to sign again, the forward proxy leaves it whole.
        if value and (variable not in _SIGNED or "AWS_SECRET_ACCESS_KEY" in environment):
            routes.append(route(variable, value))
    return routes


class Routes:
    """The routes of an agent's models and services, and the token that admits it to the proxy.

    One token serves a whole run, so that a warm process may keep what it read at import.
    """

    def __init__(self, environment: Mapping[str, str], services: Iterable[str], token: str = "") -> None:
        self.token = token or new_token()
        self._credentials = "Basic " + base64.b64encode(f"tripup:{self.token}".encode()).decode()
        self.services = [route(name, _required_variable(name, environment)) for name in dict.fromkeys(services)]
        rerouted = {service.variable for service in self.services}
        self._models = [found for found in _model_routes(environment) if found.variable not in rerouted]

    def admits(self, proxy_authorization: str) -> bool:
        """Returns whether a Proxy-Authorization header holds this run's token."""
        return hmac.compare_digest(proxy_authorization.encode(errors="replace"), self._credentials.encode())

    def find(self, path: str) -> tuple[Route | None, str] | None:
        """Reads a path under this run's prefix, and returns None for any other.

        Returns its model route, or None for one of the run's own paths, and the rest of the path.
        """
        name, slash, rest = path.removeprefix(PREFIX).partition("/")
        token = name[: len(self.token)]
        index = name[len(self.token) :]
        if not path.startswith(PREFIX) or not hmac.compare_digest(token.encode(errors="replace"), self.token.encode()):
            return None
        if not index:
            return None, slash + rest
        if index.isdecimal() and int(index) < len(self._models):
            return self._models[int(index)], slash + rest
        return None

    def variables(self, ports: Sequence[int], bundle: Path) -> dict[str, str]:
        """Returns the variables that lead an agent to these ports: the run's own, then one for each service."""
        own = f"127.0.0.1:{ports[0]}"
        base = f"{own}{PREFIX}{self.token}"
        found = {"TRIPUP_URL": f"http://{base}", "NODE_USE_ENV_PROXY": "1"} | dict.fromkeys(CA_VARIABLES, str(bundle))
        for name in _PROXY_VARIABLES:
            found[name] = found[name.lower()] = f"http://tripup:{self.token}@{own}"
        found["NO_PROXY"] = found["no_proxy"] = _NEVER_PROXIED
        for index, model in enumerate(self._models):
            found[model.variable] = f"http://{model.login}{base}{index}{model.rest}"
        for port, service in zip(ports[1:], self.services, strict=True):
            found[service.variable] = f"http://{service.login}127.0.0.1:{port}{service.rest}"
        return found


def new_token() -> str:
    """Returns a random token for one run."""
    return secrets.token_hex(16)


def _required_variable(name: str, environment: Mapping[str, str]) -> str:
    if not environment.get(name):
        holders = [key for key, value in environment.items() if value.startswith(("http://", "https://"))]
        hint = did_you_mean(name, holders) if holders else ""
        raise TripupError(f"--service {name}: no such variable is set. Name one that holds the service's URL. {hint}")
    return environment[name]
