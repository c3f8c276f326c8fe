// An agent on the Vercel AI SDK: with_vercel_ai.cjs [FIX]. Without a fix, it prunes its history.
const { generateText, pruneMessages, stepCountIs, tool } = require("ai");
const { createAnthropic } = require("@ai-sdk/anthropic");
const { z } = require("zod");

async function main(fix) {
  const anthropic = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` });
  const lookup = tool({
    description: "Looks something up.",
    inputSchema: z.object({ query: z.string() }),
    execute: ({ query }) => `${query}: ${"A line of the result.\n".repeat(3500)}`,
  });
  const printed = fix ? eval(`({${fix.split("`")[1]}})`) : {};
  const messages = [];
  for (let number = 0; number < 7; number++) {
    messages.push({ role: "user", content: `Tell me about topic ${number}.` });
    const { response } = await generateText({
      model: anthropic("claude-fable-5-2"),
      maxOutputTokens: 1024,
      messages: fix ? messages : pruneMessages({ messages, toolCalls: "before-last-2-messages" }),
      tools: { lookup },
      stopWhen: stepCountIs(3),
      ...printed,
    });
    messages.push(...response.messages);
  }
}

main(process.argv[2]).catch((error) => console.error(error.message));
