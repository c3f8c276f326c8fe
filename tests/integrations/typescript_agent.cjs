// Three turns with the TypeScript SDK, the last after an edit. Prints how each ended.
const { Anthropic } = require("@anthropic-ai/sdk");

async function main(stream) {
  const client = new Anthropic({
    defaultHeaders: { "X-Prefixwatch-Service": "node-agent", "X-Prefixwatch-Version": "4.2" },
  });
  const messages = [];
  for (const system of ["It is 9.", "It is 9.", "It is 10."]) {
    messages.push({ role: "user", content: `Grüße ${messages.length} 👋` });
    const ask = { model: "claude-fable-5-2", max_tokens: 99, system, messages };
    try {
      const reply = await (stream
        ? client.messages.stream(ask).finalMessage()
        : client.messages.create(ask));
      messages.push({ role: "assistant", content: reply.content });
      console.log(reply.stop_reason);
    } catch (error) {
      console.log(error.status, error.requestID);
    }
  }
}

main(process.argv[2] === "stream");
