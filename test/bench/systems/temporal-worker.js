import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import { answerCalls } from "../remote.js";

/** Serves the workflow `agent` of a module, with as many activity slots as Coppice has. */
export async function serveAgent(taskQueue, module, options) {
  const address = process.env.TEMPORAL_ADDRESS;
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address }),
    taskQueue,
    workflowsPath: fileURLToPath(new URL(module, import.meta.url)),
    maxConcurrentActivityTaskExecutions: 1024,
    ...options,
  });
  void worker.run();
  const client = new Client({ connection: await Connection.connect({ address }) });
  answerCalls({
    run: (prompt, workflowId) =>
      client.workflow.execute("agent", { taskQueue, workflowId, args: [prompt] }),
  });
}
