"""Puts recorded requests to a fake: a world, a recording or a server. Each gets a reply, or the reason for none."""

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
from tripup.protocols.loose_json import as_dict
from tripup.proxy.relay import TooLarge, read_limited
from tripup.proxy.worlds.fidelity.samples import Sample, SampleReply, SampleRequest
from tripup.proxy.worlds.instance import Instance
from tripup.proxy.worlds.protocols import over_http, routes_at
from tripup.proxy.worlds.world import World

_ABSENT = "it has no such route or tool"
Answers = list[SampleReply | str]
_TIMEOUT = 30  # seconds


def ask_world(name: str, world: World, requests: Sequence[SampleRequest]) -> Answers:
    """Puts the requests to a world. Writes are put too, since they go to a copy in memory."""
    ticks = itertools.count(step=1e6)  # so that no rate limit bites
    with closing(Instance(name, world, lambda: next(ticks))) as instance:
        answers = [_of_a_world(instance, request) for request in requests]
        if instance.defect:
            raise TripupError(f"{instance.defect}.")
        return answers


def _of_a_world(instance: Instance, request: SampleRequest) -> SampleReply | str:
    world = instance.world
    arguments = request.arguments
    if request.is_http:
        method, path = request.method_and_path
        # The real service's base URL may end in a path, such as /api/v1, that the world's does not.
        base = request.scope.partition(" ")[2].partition("/*")[0] or "/"  # it holds no id
        tails = (quote(path[at:]) for at, letter in enumerate(base) if letter == "/")
        routed = (tail for tail in tails if any(one.method == method for one, _ in routes_at(world, tail)))
        tail = next(routed, None)
        if not tail:
            return _ABSENT
        reply = over_http(instance, method, tail, arguments)
    else:
        operation = world.operations.get(request.target.removeprefix("tool:"))
        if operation is None:
            return _ABSENT
        reply = instance.call(operation, as_dict(arguments))
    return SampleReply(reply.status, msgspec.json.encode(reply.body).decode(), world.delay)


def ask_recording(samples: Sequence[Sample], requests: Sequence[SampleRequest]) -> Answers:
    """Answers from a recording of the agent on its mock. Nothing is sent, so it covers writes and MCP too."""
    exact = {(one.target, canonical(one.arguments)): answer for one, answer in reversed(samples)}
    alike = {(one.scope, answer.ok): answer for one, answer in reversed(samples)}
    return [
        exact.get((one.target, canonical(one.arguments)))
        or _only_like(alike.get((one.scope, True)))
        or "the mock's recording has no such call"
        for one in requests
    ]


def _only_like(answer: SampleReply | None) -> SampleReply | None:
    if answer is None:
        return None
    return replace(answer, is_exact=False)


async def ask_server(url: str, requests: Sequence[SampleRequest]) -> Answers:
    """Sends a mock only the GETs that were recorded as reads, since the address may be a real service's."""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT)) as client:
        return [await _of_a_server(client, url.rstrip("/"), request) for request in requests]


def _query(arguments: Any) -> list[tuple[str, str]]:
    pairs = []
    for name, value in as_dict(arguments).items():
        values = value if isinstance(value, list) else [value]
        pairs += [(name, str(one)) for one in values]
    return pairs


async def _of_a_server(client: aiohttp.ClientSession, url: str, request: SampleRequest) -> SampleReply | str:
    method, path = request.method_and_path
    if request.write or not request.is_http or method != "GET":
        return "only a GET that reads is sent to a URL; to compare this, give --mock a recording of the mock"
    base = urlsplit(url).path
    if path.startswith(f"{base}/"):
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
