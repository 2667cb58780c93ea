"""Some providers give every tool call the same id, or none."""

import pytest
from support.agents import script

from tripup.core.neutral import ModelReply, Stop, ToolCall, ToolResult
from tripup.demo.backend import Backend, say

AGENT = script("""
    tools = [{"type": "function", "function": {"name": "get_stock", "parameters": {}}}]
    messages = [{"role": "user", "content": "Count the stock."}]
    while True:
        body = {"model": "m", "messages": messages, "tools": tools}
        messages.append(reply := http("POST", "/chat/completions", body, base=os.environ["OPENAI_BASE_URL"])["choices"][0]["message"])
        if not reply.get("tool_calls"):
            sys.exit(print(reply["content"]))
        for call in reply["tool_calls"]:
            site = json.loads(call["function"]["arguments"])["site"]
            messages.append({"role": "tool", "tool_call_id": call.get("id", ""), "content": json.dumps({"site": site})})
""")


@pytest.mark.parametrize("id", ["call_0", ""])
def test_a_fault_changes_the_one_result_that_it_hit(project, id):
    def model(request):
        seen = [part.content for message in request.messages for part in message.parts if isinstance(part, ToolResult)]
        if sites := {0: "ab", 2: "c", 3: "c"}.get(len(seen)):
            return ModelReply(tuple(ToolCall(id, "get_stock", f'{{"site": "{site}"}}') for site in sites), Stop.TOOL)
        return say("Sites counted: " + "".join("x" if "site" in result else "-" for result in seen))

    with Backend(model) as backend:
        faults = [f"empty,on=tool:get_stock,at={at}" for at in (1, 2, 3, 4)]
        ran = project.use(backend).run(project.agent(AGENT), *faults, options=["--yes"])
    assert [trial["answer"][-4:] for trial in ran.trials] == ["-xxx", "x-xx", "xx-x", "xxx-"]
