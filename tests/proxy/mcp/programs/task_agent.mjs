// Runs a tool as a task on the official TypeScript client. The arguments are the server's command.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "agent", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools();
const call = { name: "simulate-research-query", arguments: { topic: "tides" } };
for await (const message of client.experimental.tasks.callToolStream(call, undefined, { task: { ttl: 60000 } })) {
  if (message.type === "error") throw message.error;
  if (message.type === "result") console.log(message.result.content[0].text);
}
await client.close();
