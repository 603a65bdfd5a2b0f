import { createOpenAICompatible } from "@ai-sdk/openai-compatible";

export const provider = createOpenAICompatible({
  name: "instant",
  baseURL: process.env.MODEL_URL,
  includeUsage: true,
});

/** Streams on the wire like the others, and gives the reply whole. */
export async function generateByStreaming(model, options) {
  const reply = { content: [], warnings: [] };
  for await (const part of (await model.doStream(options)).stream) {
    if (part.type === "error") throw part.error;
    if (part.type === "tool-call") reply.content.push(part);
    if (part.type === "text-delta") reply.content.push({ type: "text", text: part.delta });
    if (part.type === "finish")
      Object.assign(reply, { finishReason: part.finishReason, usage: part.usage });
  }
  return reply;
}
