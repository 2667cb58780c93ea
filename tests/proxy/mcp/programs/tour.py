"""Tours a server with the official client: `tour.py LOG CALLS SERVER...`. It appends all that it saw to the log."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters, types

log, calls, command, *args = sys.argv[1:]
seen = []


async def sample(context, params):
    seen.append(["sampling", params.messages[0].content.text])
    return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(text="Blue."))


async def elicit(context, params):
    seen.append(["elicitation", params.message])
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def progress(done, total, message):
    seen.append(["progress", done, total])


async def main():
    server = command if command.startswith("http") else StdioServerParameters(command=command, args=args)
    async with Client(server, sampling_callback=sample, elicitation_callback=elicit) as client:
        seen.append([client.protocol_version, client.server_info.name])
        for method, *arguments in json.loads(calls):
            options = {"progress_callback": progress} if method == "call_tool" else {}
            result = await getattr(client, method)(*arguments, **options)
            await asyncio.sleep(0.02)  # progress is handed over by a task of its own
            seen.append(result.model_dump(mode="json", exclude_none=True))
    with open(log, "a") as file:
        print(json.dumps(seen), file=file)
    print("Done.")


asyncio.run(main())
