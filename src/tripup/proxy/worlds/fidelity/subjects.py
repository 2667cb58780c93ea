"""What is held against the real service. Each answers a recorded request, or says why it was not asked."""

import itertools
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec

from tripup.core.neutral import RawResponse
from tripup.core.values import canonical
from tripup.errors import TripupError
from tripup.proxy.relay import TooLarge, read_limited
from tripup.proxy.worlds.fidelity.samples import Sample, SampleReply, SampleRequest
from tripup.proxy.worlds.instance import Instance
from tripup.proxy.worlds.protocols import over_http, routes_at
from tripup.proxy.worlds.world import World

_ABSENT = "it has no such route or tool"
Answers = list[SampleReply | str]
_PATIENCE = 30  # seconds


def ask_world(name: str, world: World, requests: Sequence[SampleRequest]) -> Answers:
    """Writes too: they go to a copy in memory."""
    ticks = itertools.count(step=1e6)  # so that no rate limit bites
    with closing(Instance(name, world, lambda: next(ticks))) as instance:
        answers = [_of_a_world(instance, request) for request in requests]
        if instance.defect:
            raise TripupError(f"{instance.defect}.")
        return answers


def _of_a_world(instance: Instance, request: SampleRequest) -> SampleReply | str:
    world, arguments = instance.world, request.arguments
    if request.is_http:
        method, path = request.method_and_path
        # The real service's base URL may end in a path, such as /api/v1, that the world's does not.
        base = request.scope.partition(" ")[2].partition("/*")[0] or "/"  # it holds no id
        tails = (quote(path[at:]) for at, letter in enumerate(base) if letter == "/")
        routed = (tail for tail in tails if any(one.method == method for one, _ in routes_at(world, tail)))
        if not (tail := next(routed, None)):
            return _ABSENT
        reply = over_http(instance, method, tail, arguments)
    elif operation := world.operations.get(request.target.removeprefix("tool:")):
        reply = instance.call(operation, arguments if isinstance(arguments, dict) else {})
    else:
        return _ABSENT
    return SampleReply(reply.status, msgspec.json.encode(reply.body).decode(), world.delay)


def ask_recording(samples: Sequence[Sample], requests: Sequence[SampleRequest]) -> Answers:
    """A recording of the agent on its mock. Nothing is sent, so it covers writes and MCP servers as well."""
    exact = {(one.target, canonical(one.arguments)): answer for one, answer in reversed(samples)}
    alike = {(one.scope, answer.ok): answer for one, answer in reversed(samples)}
    return [
        exact.get((one.target, canonical(one.arguments)))
        or _only_like(alike.get((one.scope, True)))
        or "the mock's recording has no such call"
        for one in requests
    ]


def _only_like(answer: SampleReply | None) -> SampleReply | None:
    return answer and replace(answer, is_exact=False)


async def ask_server(url: str, requests: Sequence[SampleRequest]) -> Answers:
    """Only GETs that were recorded as reads: tripup cannot know that the address is not a real service's."""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_PATIENCE)) as client:
        return [await _of_a_server(client, url.rstrip("/"), request) for request in requests]


def _query(arguments: Any) -> list[tuple[str, str]]:
    fields = arguments.items() if isinstance(arguments, dict) else ()
    return [(name, str(one)) for name, value in fields for one in (value if isinstance(value, list) else [value])]


async def _of_a_server(client: aiohttp.ClientSession, url: str, request: SampleRequest) -> SampleReply | str:
    method, path = request.method_and_path
    if request.write or not request.is_http or method != "GET":
        return "only a GET that reads is sent to a URL; to compare this, give --mock a recording of the mock"
    if path.startswith(f"{(base := urlsplit(url).path)}/"):
        url = url.removesuffix(base)
    began = time.monotonic()
    try:
        async with client.get(url + quote(path), params=_query(request.arguments), allow_redirects=False) as reply:
            body = await read_limited(reply.content, reply.content_length)
    except (aiohttp.ClientError, OSError, TooLarge, ValueError) as error:
        why = str(error) or type(error).__name__
        raise TripupError(f"the mock at {url} gave no reply to GET {path}: {why}. Check that it is running.") from None
    headers = tuple((name.lower(), value) for name, value in reply.headers.items())
    return SampleReply.of(RawResponse(reply.status, headers, (body,)), time.monotonic() - began)
