import { BaseLanguageModel } from "@langchain/core/language_models/base";
import { tool } from "@langchain/core/tools";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { ChatOpenAI } from "@langchain/openai";
import { z } from "zod";
import { answerCalls } from "../remote.js";
import { SPAWN_TOOL, toolResult, WORK_TOOL } from "../work.js";

// When it streams, it would otherwise download a tokenizer to estimate what the server has told it.
BaseLanguageModel.prototype.getNumTokens = async () => 0;

const checkpointer = PostgresSaver.fromConnString(process.env.POSTGRES_URL);
await checkpointer.setup();
const llm = new ChatOpenAI({
  model: "instant",
  apiKey: "none",
  streaming: true,
  configuration: { baseURL: process.env.MODEL_URL },
});

const tools = [
  tool(toolResult, {
    name: "work",
    description: WORK_TOOL,
    schema: z.object({ step: z.number(), bytes: z.number() }),
  }),
  tool(({ prompt }) => run(prompt, crypto.randomUUID()), {
    name: "spawn_agent",
    description: SPAWN_TOOL,
    schema: z.object({ profile: z.string(), prompt: z.string() }),
  }),
];
const graph = createReactAgent({ llm, tools, checkpointer });

async function run(prompt, thread_id) {
  const options = { configurable: { thread_id }, durability: "sync", recursionLimit: 2000 };
  const { messages } = await graph.invoke(
    { messages: [{ role: "user", content: prompt }] },
    options,
  );
  return messages.at(-1).content;
}

answerCalls({ run });
