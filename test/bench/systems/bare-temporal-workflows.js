import { executeChild, proxyActivities } from "@temporalio/workflow";

const { nothing } = proxyActivities({ startToCloseTimeout: "1 minute" });

/** No model and no store: the floor under anything with one child workflow for each spawn. */
export async function agent(prompt) {
  const [, kind, count] = prompt.split(" ");
  if (kind === "loop") await nothing();
  if (kind !== "spawn") return;
  const child = () => executeChild(agent, { args: ["TASK loop"] });
  await Promise.all(Array.from({ length: Number(count) }, child));
}
