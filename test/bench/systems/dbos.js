import { DBOS } from "@dbos-inc/dbos-sdk";
import { wrapLanguageModel } from "ai";
import { answerCalls } from "../remote.js";
import { toolResult } from "../work.js";
import { runAgent } from "./ai-sdk-agent.js";
import { generateByStreaming, provider } from "./streamed-model.js";

const model = wrapLanguageModel({
  model: provider("instant"),
  middleware: {
    wrapGenerate: ({ model, params }) =>
      DBOS.runStep(() => generateByStreaming(model, params), { name: "model" }),
  },
});
const work = (input) => DBOS.runStep(async () => toolResult(input), { name: "work" });
const agent = DBOS.registerWorkflow(
  (prompt) => runAgent(prompt, { model, work, spawn: (task) => agent(task) }),
  { name: "agent" },
);

DBOS.setConfig({
  name: "bench",
  systemDatabaseUrl: process.env.POSTGRES_URL,
  runAdminServer: false,
});
await DBOS.launch();
answerCalls({ run: (prompt) => agent(prompt) });
