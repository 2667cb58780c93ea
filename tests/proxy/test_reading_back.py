"""An agent that reads back is shown its own trial's state, and not what the baseline left."""

from support.agents import script

from tripup.demo.backend import Backend, say
from tripup.store.recording.reads import created_ids, may_affect, remove_records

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
