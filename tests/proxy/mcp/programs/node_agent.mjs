// An agent on the official TypeScript client: `node_agent.mjs CONFIG`. It refunds the order named in a file, trying twice.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { mcpServers } = JSON.parse(readFileSync(process.argv[2], "utf8"));

async function call(name, tool, values) {
  const server = mcpServers[name];
  const client = new Client({ name: "agent", version: "1" });
  await client.connect(server.url ? new StreamableHTTPClientTransport(new URL(server.url)) : new StdioClientTransport(server));
  try {
    return await client.callTool({ name: tool, arguments: values });
  } finally {
    await client.close();
  }
}

const order = await call("disk", "read_text_file", { path: "order.txt" });
const refund = () => call("till", "refund", { order_id: order.structuredContent.content, amount: 5 });
await refund().catch(refund);
console.log("Refunded $5.");
