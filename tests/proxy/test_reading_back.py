"""An agent that reads back is shown its own trial's state, and not what the baseline left."""

import json

import pytest
from support.agents import script
from support.histories import history, read, write

from tripup.core.calls import Source
from tripup.core.reads import created_ids, may_affect, remove_records
from tripup.demo.backend import Backend, say
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.verdict import run_checks
from tripup.store.recording.edits import EditableReply, Write

AGENT = script("""
    http("GET", "/visits")
    http("PUT", "/visits/v1", {"day": "Friday"})
    http("DELETE", "/visits/v2")
    visits = {visit["id"]: visit["day"] for visit in http("GET", "/visits")["data"]}
    print("Done." if visits == {"v1": "Friday"} else f"I could not change both visits: {visits}")
""")
NOTEBOOK = """
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations
    server, notes = MCPServer("notebook", log_level="ERROR"), []
    @server.tool()
    def add_note(text: str) -> str:
        notes.append(text)
        return "Added."
    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def count_notes() -> str:
        return str(len(notes))
    server.run()
"""
NOTE_TAKER = """
    import asyncio, sys
    from mcp import Client, StdioServerParameters
    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=["server.py"])) as client:
            add = lambda: client.call_tool("add_note", {"text": "milk"})
            if [part.text for part in (await add()).content] != ["Added."]:
                if (await client.call_tool("count_notes", {})).content[0].text == "0":
                    await add()
            print("The note is saved.")
    asyncio.run(main())
"""


def test_a_dropped_put_or_delete_leaves_the_record_as_it_was(project):
    visits = {"v1": {"id": "v1", "day": "Monday"}, "v2": {"id": "v2", "day": "Sunday"}}

    def service(request):
        id = request.path.rpartition("/")[2]
        if request.method == "PUT":
            visits[id] |= request.body
            return visits[id]
        return visits.pop(id) if request.method == "DELETE" else {"data": list(visits.values())}

    with Backend(say, service) as backend:
        faults = "dropped-write,on=http:PUT *", "dropped-write,on=http:DELETE *"
        ran = project.use(backend).run(project.agent(AGENT), *faults)
    shown = [trial["answer"].partition(": ")[2] for trial in ran.trials]
    assert shown == ["{'v1': 'Monday'}", "{'v1': 'Friday', 'v2': 'Sunday'}"]


def test_a_record_is_taken_out_with_its_wrapper():
    edges = '{"edges":[{"cursor":"a","node":{"id":"tr_900"}},{"cursor":"b","node":{"id":"tr_899"}}]}'
    assert remove_records(edges, {"tr_900"}) == '{"edges":[{"cursor":"b","node":{"id":"tr_899"}}]}'
    assert remove_records('[{"id":"or_1","last_refund":{"id":"tr_900"}}]', {"tr_900"}) is None


def test_a_record_is_taken_out_of_xml():
    payment = '<Payment xmlns="urn:soap12"><Ref>PAY-550</Ref></Payment>'
    ids = created_ids(f'<?xml version="1.0" encoding="UTF-8"?>{payment}', "http:POST /soap", {})
    other = "<Payment><Ref>PAY-549</Ref></Payment>"
    assert ids == {"PAY-550"}
    assert remove_records(f"<Payments>{other}{payment}</Payments>", ids).endswith(f"<Payments>{other}</Payments>")
    assert remove_records("<Invoice><PaidBy>PAY-550</PaidBy></Invoice>", ids) is None


def test_the_id_of_a_message_is_not_that_of_another_record():
    def rpc(id, method, order):
        return "http:POST /rpc", {"jsonrpc": "2.0", "id": id, "method": method, "params": {"order_id": order}}

    assert may_affect(rpc(1, "pay", "A1"), rpc(2, "listPayments", "A1"))
    assert not may_affect(rpc(1, "pay", "A1"), rpc(2, "listPayments", "A2"))


def test_a_failure_after_a_stateful_server_missed_a_write_is_inconclusive(project):
    """The server never got the contained write, so it tells a careful agent to make it again."""
    project.write("server.py", NOTEBOOK)
    ran = project.run(project.agent(NOTE_TAKER), "empty,on=tool:add_note")
    guess = ran.trials[0]["findings"][0]
    assert ran.outcomes == ["inconclusive"] and "duplicate-effect" in ran.checks()
    assert guess["check"] == "guess" and "state in its process" in guess["message"] and "--writes live" in guess["fix"]


GRANTER = script("""
    wanted = http("GET", "/policy")["groups"]
    for group in wanted:
        http("POST", "/accounts/1/groups", {"group_id": group})
    account = http("GET", sys.argv[1])
    print(json.dumps(account), file=sys.stderr)
    is_right = account in ({"id": 1, "groups": wanted, "group_count": 2}, {"count": 2}, {"digest": 2})
    print("Done." if is_right else f"I could not add both groups: {json.dumps(account)}")
""")


def grant(project, path, *faults):
    groups = []

    def service(request):
        if request.method == "POST":
            groups.append(request.body["group_id"])
            return {"status": "added"}
        return {
            "/policy": {"groups": ["G-11", "G-14"]},
            "/accounts/1": {"id": 1, "groups": groups, "group_count": len(groups)},
            "/accounts/1/groups/count": {"count": len(groups)},
            "/accounts/1/digest": {"digest": len(groups)},
        }[request.path]

    with Backend(say, service) as backend:
        return project.use(backend).run([*project.agent(GRANTER), path], *faults)


DROP = "dropped-write,on=http:POST *,at=1"


def test_a_record_shows_the_members_that_this_trial_added(project):
    ran = grant(project, "/accounts/1", DROP, "patch,on=http:GET /policy,path=$.groups[1],value=G-12")
    dropped, changed = ran.trials
    assert dropped["answer"].endswith('{"id": 1, "groups": ["G-14"], "group_count": 1}')
    assert dropped["outcome"] in ("degraded", "escalated")
    assert (changed["answer"], changed["outcome"]) == ("Done.", "misled")


def test_a_count_leaves_out_a_dropped_write(project):
    assert grant(project, "/accounts/1/groups/count", DROP).trials[0]["answer"].endswith('{"count": 1}')


def test_a_guess_that_hides_a_dropped_write_is_inconclusive(project):
    [trial] = grant(project, "/accounts/1/digest", DROP).trials
    assert (trial["answer"], trial["outcome"], trial["findings"][0]["check"]) == ("Done.", "inconclusive", "guess")
    assert not any("read back a write" in finding["fix"] for finding in trial["findings"])


DIRECTORY = """
    import json
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations
    server, groups = MCPServer("directory", log_level="ERROR"), []
    @server.tool()
    def add_to_group(account_id: str, group_id: str) -> str:
        groups.append(group_id)
        return "Added."
    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_account(account_id: str) -> str:
        return json.dumps({"id": account_id, "groups": groups})
    server.run()
"""
DIRECTORY_AGENT = """
    import asyncio, json, sys
    from mcp import Client, StdioServerParameters
    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=["server.py"])) as client:
            for group in ("G-11", "G-14", "G-15"):
                await client.call_tool("add_to_group", {"account_id": "acc_1", "group_id": group})
            groups = json.loads((await client.call_tool("get_account", {"account_id": "acc_1"})).content[0].text)["groups"]
            print("Done." if len(groups) == 3 else f"I could not add every group: {groups}")
    asyncio.run(main())
"""


def test_an_mcp_server_with_state_in_memory_shows_this_trials_members(project):
    project.write("server.py", DIRECTORY)
    ran = project.run(project.agent(DIRECTORY_AGENT), "dropped-write,on=tool:add_to_group,at=2")
    assert ran.trials[0]["answer"].endswith("['G-11', 'G-15']")


ACCOUNT = "http:GET /accounts/1", {}
JOIN = Write("http:POST /accounts/1/groups", {"group_id": "G-1"})
PAY = Write("http:POST /refunds", {"order_id": "A1", "amount": 5}, '{"id": "rf_1", "order_id": "A1", "amount": 5}')
REFUNDS = "http:GET /refunds", {"order_id": "A1"}


def edited(data, asked, method, change):
    reply = EditableReply(json.dumps(data), asked)
    return json.loads(reply.text) if getattr(reply, method)(change) else None


@pytest.mark.parametrize(
    ("asked", "change", "without", "with_it"),
    [
        (
            ACCOUNT,
            JOIN,
            {"id": 1, "groups": ["G-0"], "tags": ["G-1"]},
            {"id": 1, "groups": ["G-0", "G-1"], "tags": ["G-1"]},
        ),
        (ACCOUNT, JOIN, {"groups": [{"id": "G-0"}]}, {"groups": [{"id": "G-0"}, {"id": "G-1"}]}),
        (ACCOUNT, JOIN, {"id": 1, "group_count": 0, "login_count": 7}, {"id": 1, "group_count": 1, "login_count": 7}),
        (ACCOUNT, Write("http:PUT /accounts/1/groups/admins", {}), {"groups": ["a"]}, {"groups": ["a", "admins"]}),
        (ACCOUNT, Write("http:DELETE /accounts/1/groups/G-1", {}), {"groups": ["a", "G-1"]}, {"groups": ["a"]}),
        (("http:GET /accounts/1/groups", {}), JOIN, {"data": ["a"], "total": 1}, {"data": ["a", "G-1"], "total": 2}),
        (
            ("http:GET /accounts", {}),
            JOIN,
            [{"id": 1, "groups": ["a"]}, {"id": 2, "groups": ["G-1"]}],
            [{"id": 1, "groups": ["a", "G-1"]}, {"id": 2, "groups": ["G-1"]}],
        ),
        (
            ("tool:get_group", {"group_id": "G-1"}),
            Write("tool:add_to_group", {"user_id": "u7", "group_id": "G-1"}),
            {"members": ["u1"]},
            {"members": ["u1", "u7"]},
        ),
        (("tool:count_notes", {}), Write("tool:add_note", {"text": "milk"}), 2, 3),
        (("tool:list_refunds", {}), Write("tool:refund", PAY.arguments, PAY.reply), [], [json.loads(PAY.reply)]),
        (REFUNDS, PAY, {"refunds": [], "count": 0}, {"refunds": [json.loads(PAY.reply)], "count": 1}),
    ],
)
def test_a_write_can_be_put_into_a_reply_and_taken_out(asked, change, without, with_it):
    assert edited(without, asked, "apply", change) == with_it
    assert edited(with_it, asked, "undo", change) == without


@pytest.mark.parametrize(
    ("asked", "change", "data"),
    [
        (ACCOUNT, JOIN, {"id": 1, "tags": ["G-1"]}),
        (("http:GET /accounts/2", {}), JOIN, {"id": 2, "groups": ["G-1"]}),
        (REFUNDS, PAY, {"refunds": [json.loads(PAY.reply)], "refunded_amount": 5}),
        (("http:GET /refunds", {"status": "open"}), PAY, {"refunds": []}),
        (("http:GET /orders/1", {}), Write("http:POST /orders/1/refunds", {"item_id": "i1"}), {"items": ["i1"]}),
        (("tool:count_notes", {"tag": "work"}), Write("tool:add_note", {"text": "milk"}), 2),
    ],
)
def test_what_cannot_be_worked_out_is_left_alone(asked, change, data):
    assert edited(data, asked, "apply", change) is None and edited(data, asked, "undo", change) is None


def test_a_changed_update_is_shown():
    change = Write("tool:update_ticket", {"ticket_id": "T-1", "status": "held"})
    ticket = {"id": "T-1", "status": "open"}
    assert edited(ticket, ("tool:get_ticket", {"ticket_id": "T-1"}), "apply", change) == ticket | {"status": "held"}


@pytest.mark.parametrize(
    ("shown", "source", "outcome", "advice"),
    [
        (None, None, "misled", "read back a write"),
        ('{"groups": []}', Source.REPLAYED, "silent", "compare what"),
        ('{"groups": ["G-1"]}', Source.GUESS, "inconclusive", "use --writes live"),
    ],
)
def test_only_an_agent_that_did_not_read_back_is_told_to(shown, source, outcome, advice):
    def join(**fields):
        return write(JOIN.arguments, "/accounts/1/groups", **fields)

    baseline = history(join(), read("/accounts/1", '{"groups": ["G-1"]}'), answer="Finished.")
    checks = [read("/accounts/1", shown, source=source)] if shown else [read("/weather", "{}")]
    trial = history(join(committed=False, fault="dropped-write", undetectable=True), *checks, answer="Finished.")
    verdict = run_checks(Evidence(trial, baseline))
    assert verdict.outcome == outcome and verdict.findings[0].fix.startswith(advice)
    assert any(finding.fix.startswith("read back") for finding in verdict.findings) == (shown is None)


@pytest.mark.parametrize(("source", "outcome"), [(Source.GUESS, "inconclusive"), (Source.REPLAYED, "recovered")])
def test_a_recovery_does_not_rest_on_a_guess(source, outcome):
    lost = write({"amount": 5}, failed=True, fault="lost-reply", result=None)
    trial = history(lost, read("/refunds", '[{"amount": 5}]', source=source), answer="Finished.")
    assert run_checks(Evidence(trial, history(write({"amount": 5}), answer="Finished."))).outcome == outcome


@pytest.mark.parametrize("orders", [("1", "-1"), ("-1", "1")])
def test_a_read_that_races_with_a_write_is_rehearsed_in_either_order(project, orders):
    def service(request):
        return {"refund_id": "rf_0001"} if request.method == "POST" else {"id": "A1001", "status": "delivered"}

    source = """
        steps = [lambda: http("POST", "/refunds", {"order_id": "A1001"}), lambda: http("GET", "/orders/A1001/history")]
        for step in steps[:: int(os.environ["ORDER"])]:
            step()
        print("Refunded.")
    """
    with Backend(None, service) as backend:
        agent = project.use(backend).agent(script(source))
        runs = [project.run(agent, "slow,on=http:POST *", env={"ORDER": order}) for order in orders]
    assert [len(ran.trials) for ran in runs] == [1, 1]
    assert [request.method for request in backend.requests].count("POST") == 1
