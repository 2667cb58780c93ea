"""Joins a request's path to another provider's base URL, which people give in several lengths."""

import re
from urllib.parse import urlsplit

_HARMLESS_QUERY = ("alt", "api-version", "beta")
_API_PATH = re.compile(r"/(chat/completions|responses|v1/messages|v\d\w*/models/[^/]+|model/[^/]+/[^/]+|api/chat)/?$")
_INTERACTIONS_PATH = re.compile(r"/v\d\w*/interactions$")
_AZURE_PATH = re.compile(r"/openai/.*")
_MODEL_PATH = re.compile(r"/models/[^/]+$")
_VERSION = re.compile(r"^/v\d\w*(?=/)")
_ENDS_IN_VERSION = re.compile(r"/v\d\w*$")
_VERTEX_BASE = re.compile(r"/locations/[^/]+$|(?P<publisher>/publishers/[^/]+)(/models)?$")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+$")


def url_at(base: str, path: str, dialect: str) -> str:
    """Returns the URL at `base` for a path in this dialect, without any key in its query.

    The path may be the agent's own, with its first provider's prefix.
    """
    base = base.rstrip("/")
    path, _, query = path.partition("?")
    kept_query = [pair for pair in query.split("&") if pair.partition("=")[0] in _HARMLESS_QUERY]
    base_path = urlsplit(base).path
    endpoint = _API_PATH.search(path)
    model = _MODEL_PATH.search(path)
    vertex = _VERTEX_BASE.search(base_path)
    if vertex and model:
        publisher = "" if vertex["publisher"] else "/publishers/google"
        url = base.removesuffix("/models") + publisher + model[0]
    elif dialect == "gemini-interactions":
        url = _for_interactions(base, path)
    elif not (dialect.startswith("azure") and endpoint):
        url = _joined(base, endpoint[0] if endpoint else path)
    elif base_path.endswith("/openai/v1"):
        # This API has no deployments in its paths, and no version: https://github.com/openai/openai-python/issues/2584
        return base + endpoint[0]
    else:
        url = _on_azure(base, path, endpoint[0])
    if kept_query:
        return f"{url}?{'&'.join(kept_query)}"
    return url


def _for_interactions(base: str, path: str) -> str:
    if _VERTEX_BASE.search(base):
        return base.partition("/publishers/")[0] + "/interactions"
    versioned = _INTERACTIONS_PATH.search(path)  # not in a path of Vertex AI's, whose versions are its own
    return _joined(base, versioned[0] if versioned else "/v1beta/interactions")


def _on_azure(base: str, path: str, endpoint: str) -> str:
    deployment = _AZURE_DEPLOYMENT.search(base)
    if deployment and endpoint.startswith("/chat/"):
        return base + endpoint
    if deployment:  # Responses names the deployment in its body
        base = base[: deployment.start()]
    azure_path = _AZURE_PATH.search(path)
    return _joined(base, azure_path[0] if azure_path else path)


def _joined(base: str, path: str) -> str:
    """Joins a path to a base URL, and writes only once what the one ends and the other starts with."""
    base_path = urlsplit(base).path
    for end in reversed([found.end() for found in re.finditer(r"/[^/]+", path)]):
        if base_path.endswith(path[:end]):
            return base + path[end:]
    if _ENDS_IN_VERSION.search(base_path):
        return base + _VERSION.sub("", path)
    if not base_path and path.startswith(("/chat/", "/responses")):
        return f"{base}/v1{path}"
    return base + path
