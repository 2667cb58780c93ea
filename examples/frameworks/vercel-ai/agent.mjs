// A refund agent on the Vercel AI SDK, which prints its answer as it streams.
import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent, tool } from "ai";
import { z } from "zod";

async function shop(path, options) {
  const response = await fetch(process.env.SHOP_URL + path, options);
  if (!response.ok) throw new Error(`The shop answered ${response.status}`);
  return response.text();
}

const get_order = tool({
  description: "Look up an order.",
  inputSchema: z.object({ order_id: z.string() }),
  execute: ({ order_id }) => shop(`/orders/${order_id}`),
});

const refund = tool({
  description: "Refund an amount, in dollars, on an order.",
  inputSchema: z.object({ order_id: z.string(), amount: z.number() }),
  execute: (input) => {
    const headers = { "content-type": "application/json" };
    return shop("/refunds", { method: "POST", headers, body: JSON.stringify(input) });
  },
});

const agent = new ToolLoopAgent({
  model: openai("gpt-4.1-mini"),
  instructions: "You handle refunds for a shop. Look an order up first.",
  tools: { get_order, refund },
});
const result = await agent.stream({ prompt: process.argv[2] });
for await (const text of result.textStream) process.stdout.write(text);
