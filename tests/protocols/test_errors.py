"""Each problem raises what it raises in production, after as many attempts."""

import time

import pytest
from msgspec.structs import replace
from protocols.sdks import ANSWER, SDKS

from tripup.core.neutral import ModelRequest, Problem, RawResponse
from tripup.protocols import DIALECTS

# In the order of Problem: rate limit, quota, overloaded, server error, auth, model gone, context, bad request.
OPENAI = (
    "RateLimitError 429 3, RateLimitError 429 3, InternalServerError 503 3, InternalServerError 500 3, "
    "AuthenticationError 401 1, NotFoundError 404 1, BadRequestError 400 1, BadRequestError 400 1"
)
EXPECTED = {
    "openai-chat": OPENAI,
    "openai-responses": OPENAI,
    "azure-chat": OPENAI,
    "azure-responses": OPENAI,
    "anthropic": "RateLimitError 429 3, BadRequestError 400 1, OverloadedError 529 3, InternalServerError 500 3, "
    "AuthenticationError 401 1, NotFoundError 404 1, BadRequestError 400 1, BadRequestError 400 1",
    "bedrock-anthropic": "RateLimitError 429 3, RateLimitError 429 3, ServiceUnavailableError 503 3, "
    "InternalServerError 500 3, PermissionDeniedError 403 1, NotFoundError 404 1, BadRequestError 400 1, "
    "BadRequestError 400 1",
    "gemini": "ClientError 429 1, ClientError 402 1, ServerError 503 1, ServerError 500 1, ClientError 400 1, "
    "ClientError 404 1, ClientError 400 1, ClientError 400 1",
    "gemini-interactions": "RateLimitError 429 5, APIStatusError 402 1, InternalServerError 503 5, "
    "InternalServerError 500 5, AuthenticationError 401 1, NotFoundError 404 1, BadRequestError 400 1, "
    "BadRequestError 400 1",
    "bedrock": "ThrottlingException 429 3, ThrottlingException 429 3, ServiceUnavailableException 503 3, "
    "InternalServerException 500 3, AccessDeniedException 403 1, ResourceNotFoundException 404 1, "
    "ValidationException 400 1, ValidationException 400 1",
    "ollama": ", ".join(f"ResponseError {status} 1" for status in (429, 429, 503, 500, 401, 404, 400, 400)),
}
IN_STREAM = {
    **dict.fromkeys(("openai-chat", "openai-responses", "azure-chat", "azure-responses"), "APIError"),
    **dict.fromkeys(("anthropic", "bedrock-anthropic"), "APIStatusError"),
    "gemini": "ServerError",
    "gemini-interactions": "ErrorEvent",
    "bedrock": "EventStreamError",
    "ollama": "ResponseError",
}


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


def failure(name, provider, stream):
    try:
        seen = SDKS[name].ask(provider, stream)
    except Exception as error:
        return error
    pytest.fail(f"the SDK raised nothing, and returned {seen}")


def status_of(error):
    if isinstance(getattr(error, "response", None), dict):
        return error.response["ResponseMetadata"]["HTTPStatusCode"]
    return getattr(error, "status_code", None) or error.code


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("problem", Problem)
@pytest.mark.parametrize("name", DIALECTS)
def test_exception_and_attempts(name, problem, stream, provider, waits):
    provider.answer = lambda dialect, request: dialect.write_error(request, problem)
    error = failure(name, provider, stream)
    expected = dict(zip(Problem, EXPECTED[name].split(", "), strict=True))[problem]
    assert f"{type(error).__name__} {status_of(error)} {len(provider.seen)}" == expected
    dialect, request, *_ = provider.seen[0]
    assert dialect.read_error(dialect.write_error(request, problem)) is problem


@pytest.mark.parametrize("seconds", [7, 0.02])
@pytest.mark.parametrize("name", ["openai-chat", "azure-chat", "anthropic"])
def test_sdks_wait_as_long_as_they_are_told(name, seconds, provider, waits):
    provider.answer = lambda dialect, request: dialect.write_error(request, Problem.RATE_LIMIT, seconds)
    failure(name, provider, False)
    assert waits == [seconds, seconds]


@pytest.mark.parametrize("name", DIALECTS)
def test_the_callers_message_reaches_the_agent(name, provider):
    provider.answer = lambda dialect, request: dialect.write_error(request, Problem.BAD_REQUEST, message="No {result}.")
    assert "No {result}." in str(failure(name, provider, False))


@pytest.mark.parametrize("name", DIALECTS)
def test_an_error_frame_raises_and_is_not_retried(name, provider):
    def answer(dialect, request):
        wire = dialect.write_reply(request, replace(ANSWER, stop=None))
        return replace(wire, chunks=(*wire.chunks, dialect.error_frame(request)))

    provider.answer = answer
    assert (type(failure(name, provider, True)).__name__, len(provider.seen)) == (IN_STREAM[name], 1)
    dialect, request, *_ = provider.seen[0]
    wire = answer(dialect, request)
    read = dialect.read_reply(request, wire)
    assert (read.text, read.stop) == (ANSWER.text, None)
    assert dialect.read_error(wire) in (Problem.SERVER_ERROR, Problem.OVERLOADED)


@pytest.mark.parametrize("name", DIALECTS)
def test_a_garbled_frame_is_broken_json_and_not_a_broken_stream(name, provider):
    def answer(dialect, request):
        frames = list(dialect.write_reply(request, ANSWER).chunks)
        frames[4] = dialect.garbled_frame(frames[4])
        return replace(dialect.write_reply(request, ANSWER), chunks=tuple(frames))

    provider.answer = answer
    if "bedrock" in name:  # botocore passes over such a frame, and its words are lost
        seen = SDKS[name].ask(provider, True)
        assert seen.stop == "end_turn" and 0 < len(seen.text) < len(ANSWER.text)
    elif name == "gemini-interactions":  # its SDK yields the broken text in place of an event
        assert "'str' object has no attribute" in str(failure(name, provider, True))
    else:
        assert type(failure(name, provider, True)).__name__ in ("JSONDecodeError", "UnknownApiResponseError")


@pytest.mark.parametrize("name", DIALECTS)
def test_an_aborted_stream_raises_and_is_not_retried(name, provider):
    provider.replies(replace(ANSWER, stop=None))
    provider.abort = True
    error = failure(name, provider, True)
    assert type(error).__name__ in ("APIConnectionError", "RemoteProtocolError", "ProtocolError")
    assert len(provider.seen) == 1


@pytest.mark.parametrize(
    ("name", "status", "body", "problem"),
    [
        ("openai-chat", 429, '{"error":{"type":"insufficient_quota","code":"credit_balance_exhausted"}}', "quota"),
        ("openai-chat", 429, '{"error":{"type":"rate_limit_error","code":"slow_down"}}', "rate-limit"),
        ("openai-chat", 400, '{"error":{"type":"exceed_context_size_error","message":"the request exceeds the '
         'available context size"}}', "context-overflow"),
        ("openai-chat", 200, '{"error":{"code":429,"message":"Provider returned error"}}', "rate-limit"),
        ("openai-chat", 502, "<html>Bad gateway</html>", "server-error"),
        ("openai-chat", 200, '{"choices":[{"message":{"content":"error"}}],"error":null}', None),
        ("openai-responses", 200, 'data: {"type":"error","code":"rate_limit_exceeded"}\n\n', "rate-limit"),
        ("openai-responses", 200, 'data: {"type":"response.failed","response":{"error":'
         '{"code":"context_length_exceeded"}}}\n\n', "context-overflow"),
        ("anthropic", 429, '{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}', "quota"),
        ("gemini", 429, '{"error":{"details":[{"violations":[{"quotaId":"RequestsPerDayPerProject"}]}]}}', "quota"),
        ("gemini", 200, 'data: {"candidates":[]}\n\n{\n"error":{"code":503}\n}\n', "overloaded"),
    ],
)  # fmt: skip
def test_other_wordings_of_real_errors(name, status, body, problem):
    assert DIALECTS[name].read_error(RawResponse(status, (), (body.encode(),))) == problem


@pytest.mark.parametrize("name", DIALECTS)
def test_a_key_is_sent_as_the_sdk_sends_it(name, provider):
    provider.replies(ANSWER)
    SDKS[name].ask(provider, False)
    theirs = {header.lower(): value for header, value in provider.seen[0].headers.items()}
    ours = DIALECTS[name].auth_headers("key")
    if name == "anthropic":  # the older header and version, which compatible servers also take
        assert ours == {"x-api-key": "key", "anthropic-version": "2023-06-01"}
    elif name == "ollama" or "bedrock" in name:  # these SDKs sign, or send nothing, unless they are given a token
        assert ours == {"authorization": "Bearer key"}
    else:
        assert ours and ours.items() <= theirs.items()


def test_azure_words_its_errors_differently():
    wire = DIALECTS["azure-chat"].write_error(ModelRequest("m"), Problem.RATE_LIMIT, 6.5)
    assert b'"code":"RateLimitReached"' in wire.body
    assert b"retry after 7 seconds" in wire.body
