import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

/** The AI SDK's own loop, over a model and tools that the caller has made durable. */
export async function runAgent(prompt, { model, work, spawn }) {
  const tools = {
    work: tool({
      inputSchema: z.object({ step: z.number(), bytes: z.number() }),
      execute: (input) => work(input),
    }),
    spawn_agent: tool({
      inputSchema: z.object({ profile: z.string(), prompt: z.string() }),
      execute: (input, { toolCallId }) => spawn(input.prompt, toolCallId),
    }),
  };
  return (await generateText({ model, prompt, tools, stopWhen: stepCountIs(1000) })).text;
}
