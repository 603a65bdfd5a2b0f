import { temporalProvider } from "@temporalio/ai-sdk/workflow";
import { executeChild, proxyActivities } from "@temporalio/workflow";
import { runAgent } from "./ai-sdk-agent.js";

const { work } = proxyActivities({ startToCloseTimeout: "1 minute" });

export function agent(prompt) {
  const spawn = (task) => executeChild(agent, { args: [task] });
  return runAgent(prompt, { model: temporalProvider.languageModel("instant"), work, spawn });
}
