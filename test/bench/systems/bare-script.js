import { Client, Connection } from "@temporalio/client";

const connection = await Connection.connect({ address: process.env.TEMPORAL_ADDRESS });
const options = { taskQueue: "bare", workflowId: crypto.randomUUID(), args: ["TASK none"] };
await new Client({ connection }).workflow.execute("agent", options);
await connection.close();
