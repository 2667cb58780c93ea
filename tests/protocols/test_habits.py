"""A reply is usable if the provider's own SDK makes of it what it makes of the usual one."""

import pytest
from msgspec.structs import replace
from protocols.sdks import ACTION, ANSWER, SDKS, client

from tripup.core.neutral import Message, ModelRequest, Text, ToolCall, ToolResult
from tripup.protocols import DIALECTS
from tripup.protocols.habits import FRAMINGS, has_habit, with_habits
from tripup.protocols.history_rules import EMPTY_MESSAGE, SAME_ID, STRAY_RESULT, history_flaws
from tripup.protocols.stream_failures import FAILURE_FRAMES

ALONE = ("null", "missing", "empty", "regrouped", "interleaved", "no-output", "plain-stop")
USABLE = [FRAMINGS, *((habit,) for habit in ALONE)]


def serve(provider, reply, habits):
    """Returns a list that gains whether each reply differed from the usual one."""
    changed = []

    def answer(dialect, request):
        usual = dialect.write_reply(request, reply)
        odd = with_habits(dialect, usual, habits)
        assert dialect.read_reply(request, odd).parts == dialect.read_reply(request, usual).parts
        changed.append([chunk.strip() for chunk in odd.chunks] != [usual.body.strip()])
        return odd

    provider.answer = answer
    return changed


def cases():
    for sdk in SDKS.values():
        for stream in (False, True):
            for wanted in USABLE:
                habits = tuple(habit for habit in wanted if has_habit(DIALECTS[sdk.dialect], habit, stream))
                if habits and not sdk.name.startswith(("azure", "vertex")):
                    yield pytest.param(sdk, stream, habits, id=f"{sdk.name}-{stream}-{habits[0]}")


@pytest.mark.parametrize(("sdk", "stream", "habits"), list(cases()))
def test_the_official_sdk_reads_an_odd_reply_as_the_usual_one(sdk, provider, stream, habits, monkeypatch):
    # Users' clients do not hold a reply to its type.
    monkeypatch.setattr(client(sdk.name, provider.url), "_strict_response_validation", False, raising=False)
    changed = []
    for reply in (ANSWER, ACTION):
        provider.replies(reply)
        usual = sdk.ask(provider, stream)
        differences = serve(provider, reply, habits)
        odd = sdk.ask(provider, stream)
        assert (odd.text, odd.calls) == (usual.text, usual.calls)
        assert odd.stop == usual.stop or habits == ("plain-stop",)
        changed += differences
    assert any(changed)


@pytest.mark.parametrize("habit", ["null-choices", "repeated-id", "no-index", "same-index"])
def test_the_official_sdk_cannot_read_the_habits_that_a_sweep_does_not_hold_an_agent_to(provider, habit, monkeypatch):
    sdk = SDKS["openai-chat"]
    monkeypatch.setattr(client(sdk.name, provider.url), "_strict_response_validation", False)
    provider.replies(ACTION)
    usual = sdk.ask(provider, True)
    serve(provider, ACTION, (habit,))
    try:
        odd = sdk.ask(provider, True)
    except (TypeError, RuntimeError, AssertionError):
        odd = None
    assert odd != usual


def test_a_split_stream_breaks_a_character_in_two():
    dialect = DIALECTS["openai-chat"]
    usual = dialect.write_reply(ModelRequest("m", stream=True), ANSWER)
    pieces = with_habits(dialect, usual, ("split",)).chunks
    assert b"".join(pieces) == usual.body
    assert "€" not in "".join(piece.decode(errors="replace") for piece in pieces)


@pytest.mark.parametrize(
    ("name", "stop"), [("openai-chat", "error"), ("openai-responses", "failed"), ("gemini-interactions", "api_error")]
)
def test_a_failure_that_only_the_status_tells_is_not_raised(provider, name, stop, monkeypatch):
    monkeypatch.setattr(client(name, provider.url), "_strict_response_validation", False, raising=False)
    cut = replace(ANSWER, stop=None)

    def answer(dialect, request):
        wire = dialect.write_reply(request, cut)
        wire = replace(wire, chunks=(*wire.chunks, FAILURE_FRAMES[name, "status"](request, cut)))
        assert dialect.read_reply(request, wire).stop is None
        return wire

    provider.answer = answer
    assert SDKS[name].ask(provider, True)[:3] == (ANSWER.text, [], stop)


USER = Message("user", (Text("Go on."),))
CALL = Message("assistant", (ToolCall("c1", "look_up", "{}"),))
RESULT = Message("tool", (ToolResult("c1", "ok"),))
EMPTY = Message("assistant", ())


@pytest.mark.parametrize(
    ("protocol", "messages", "flaws"),
    [
        ("anthropic", (USER, CALL, RESULT), []),
        ("anthropic", (USER, EMPTY), []),
        ("anthropic", (USER, EMPTY, USER), [EMPTY_MESSAGE]),
        ("openai-chat", (USER, EMPTY, USER), []),  # written with a content of ""
        ("bedrock", (USER, RESULT), [STRAY_RESULT]),
        ("openai-chat", (USER, CALL, USER, RESULT), [STRAY_RESULT]),
        ("openai-responses", (USER, CALL, USER, RESULT), []),
        ("anthropic", (USER, CALL, RESULT, CALL, RESULT), [SAME_ID]),
        ("openai-chat", (USER, CALL, RESULT, CALL, RESULT), []),
    ],
)
def test_each_provider_has_its_own_rules_for_a_conversation(protocol, messages, flaws):
    request = ModelRequest("m", messages)
    _, body = DIALECTS[protocol].write_request(request)
    assert history_flaws(protocol, request, body) == flaws
