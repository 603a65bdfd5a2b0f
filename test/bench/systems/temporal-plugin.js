import { AiSdkPlugin } from "@temporalio/ai-sdk";
import { toolResult } from "../work.js";
import { generateByStreaming, provider } from "./streamed-model.js";
import { serveAgent } from "./temporal-worker.js";

// The plugin's own streaming mode also signals each part to the workflow. It is spared that.
const modelProvider = {
  languageModel: (id) => ({ doGenerate: (options) => generateByStreaming(provider(id), options) }),
};

await serveAgent("plugin", "temporal-plugin-workflows.js", {
  plugins: [new AiSdkPlugin({ modelProvider })],
  activities: { work: async (input) => toolResult(input) },
});
