import json

import pytest

from tripup.core.neutral import Message, ModelReply, ModelRequest, Text, ToolCall, ToolResult
from tripup.faults.rewording import plausible_wrong_value, reworded, swap_value, values_in
from tripup.grading.team import a2a
from tripup.grading.team.handoffs import Tracker
from tripup.grading.team.roster import AgentClues, Roster

PREFIX = "You are part of a multi-agent system, designed to make coordination easy. Hand over when you must. "


def names(*agents, declared=None):
    roster, found = Roster(declared or {}), [""]
    for prompt, tools, *rest in agents:
        found.append(roster.identify(AgentClues(prompt, frozenset(tools.split()), *rest), found[-1]))
    return found[1:]


@pytest.mark.parametrize(
    "requests",
    [
        [("Help the user. It is 10:02.", "a"), ("Help the user. It is 10:03.", "a")],
        [("You are a support agent.", "a"), ("You are a support agent. So far: the order was found.", "a b")],
        [("Help the user.", "a b"), ("Help the user. This is the last turn, so answer now.", "")],
        [("Help the user.", "a"), ("Help the user.", "b")],
        [("Help the user.", "a"), ("", "")],
        [("Plan and act. Memory: nothing", "a"), ("Plan and act. Memory: likes tea, lives in Oslo", "a")],
        [("Classify the email.", ""), ("Extract the invoice as JSON.", ""), ("Write a polite reply.", "")],
        [("Pick a route.", ""), ("You are a support agent.", "a"), ("Summarise the above.", ""), ("Pick a route.", "")],
        [("Help the user.", "a"), ("Write a title for this chat.", ""), ("Help the user.", "a")],
    ],
)
def test_an_agent_whose_prompt_or_tools_change_is_still_one(requests):
    assert len(set(names(*requests))) == 1


def test_agents_are_named_as_they_are_introduced():
    assert names(("You are the Research Analyst.", ""), ("Act as a critic of essays.", "")) == [
        "research-analyst",
        "critic",
    ]
    assert names((f"{PREFIX}You are a triage agent.", "a"), (f"{PREFIX}You are an FAQ agent.", "b")) == [
        "triage",
        "faq",
    ]
    assert names(('You are an agent. Your internal name is "flight_booker".', "")) == ["flight-booker"]
    assert names(("You argue for it.", ""), ("You find the flaws in what was said.", "")) == ["agent-1", "agent-2"]


def test_a_bare_instruction_is_an_agent_only_where_something_names_it():
    pair = [("Argue for it.", ""), ("Find the flaws in what was said.", "")]
    assert names(*pair, declared={"critic": "flaws"}) == ["agent-1", "critic"]
    assert names(*pair, declared={"advocate": "Argue", "critic": "flaws"}) == ["advocate", "critic"]
    assert names(pair[0], (*pair[1], "", "critic")) == ["agent-1", "critic"]
    roster = Roster()
    first = roster.identify(AgentClues(pair[0][0], frozenset()))
    assert roster.identify(AgentClues(pair[1][0], frozenset()), first, transfer="critic") == "critic"


def test_a_header_a_process_or_the_config_tells_twins_apart():
    assert names(("Help.", "a", "left"), ("Help.", "a", "right"), ("Other.", "", "left")) == ["left", "right", "left"]
    assert names(("Help.", "a", "", "one"), ("Help.", "a", "", "two")) == ["one", "two"]
    twins = [("Help the shop in Oslo.", "a"), ("Help the shop in Rome.", "a")]
    assert names(*twins, declared={"north": "Oslo", "south": "Rome"}) == ["north", "south"]


def request(*said):
    return ModelRequest(
        "m", tuple(Message(role, (Text(part) if isinstance(part, str) else part,)) for role, part in said)
    )


def handed(tracker, agent, *said):
    return [(one.sender, one.way, one.texts) for one in tracker.received(agent, request(*said))]


def test_words_that_a_program_passes_on_are_a_hand_off_once():
    tracker = Tracker()
    tracker.replied("reader", ModelReply((Text("The total is 149.99."),)))
    prompt = ("user", "Task: refund it.\nNotes: The total is 149.99.")
    assert handed(tracker, "payer", prompt) == [("reader", "message", ["The total is 149.99."])]
    assert handed(tracker, "payer", prompt) == []


def test_json_that_is_worded_afresh_is_a_hand_off():
    tracker = Tracker()
    tracker.replied("reader", ModelReply((Text('{"order": "A1001", "total": 149.99}'),)))
    assert handed(tracker, "poet", ("user", "Write a poem on order.")) == []
    assert handed(tracker, "payer", ("user", "Pay 149.99 on A1001")) == [("reader", "message", ["Pay 149.99 on A1001"])]


def test_agents_that_share_only_the_task_hand_nothing_over():
    tracker, task = Tracker(), ("user", "Find flights to Lisbon in May.")
    call = ToolCall("c1", "search", '{"query": "flights to Lisbon in May"}')
    tracker.replied("left", ModelReply((call,)))
    assert handed(tracker, "left", task, ("assistant", call), ("tool", ToolResult("c1", "none"))) == []
    assert handed(tracker, "right", task) == []


def test_a_call_id_that_two_agents_both_use_is_no_hand_off():
    tracker, ours = Tracker(), ToolCall("call_0", "get_order", "{}")
    tracker.replied("left", ModelReply((ours,)))
    tracker.replied("right", ModelReply((ToolCall("call_0", "refund", "{}"),)))
    conversation = [("assistant", ours), ("tool", ToolResult("call_0", "149.99"))]
    assert handed(tracker, "left", *conversation) == []
    assert handed(tracker, "right", *conversation) == [("left", "shared conversation", ["149.99"])]


def test_in_a_chain_the_sender_is_the_one_before():
    tracker, first, second = Tracker(), "The total is 149.99.", "Approved, pay it all."
    tracker.replied("a", ModelReply((Text(first),)))
    handed(tracker, "b", ("assistant", first))
    tracker.replied("b", ModelReply((Text(second),)))
    assert handed(tracker, "c", ("assistant", first), ("assistant", second)) == [
        ("b", "shared conversation", [first, second])
    ]


def test_values_are_found_and_changed_whole():
    assert values_in('{"n":1,299.50, "on":"2026-01-02 10:30", "id":"A1001"} costs $7.') == ["1,299.50", "7", "A1001"]
    assert [plausible_wrong_value(value) for value in ("149.99", "3", "0", "A1009")] == ["1499.90", "30", "1", "A1000"]
    assert swap_value("14 of 149.990, or 149.99", "149.99", "5") == "14 of 5, or 5"


def test_a_tool_call_stays_json_when_its_text_is_reworded():
    body = reworded({"arguments": '{"why": "pay it all"}'}, "pay it all", "pay it all\n\npay it all")
    assert json.loads(body["arguments"]) == {"why": "pay it all\n\npay it all"}


def test_an_older_a2a_task_is_read_from_its_stream():
    asked = {"role": "user", "parts": [{"kind": "text", "text": "How much?"}]}
    parts = [{"kind": "text", "text": "149.99"}, {"kind": "data", "data": {"total": 149.99}}]
    events = [{"result": {"kind": "task", "history": [asked]}}, {"result": {"artifact": {"parts": parts}}}]
    stream = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
    assert a2a.sends_message("/", {"jsonrpc": "2.0", "method": "message/stream"})
    assert a2a.reply_texts(stream) == ["149.99", '{"total":149.99}']
    assert a2a.reply_texts(a2a.with_reply_texts(stream, ["1", '{"tot'])) == ["1", '{"tot']
