// Stands in for Lambda's Node runtime: loads a bundle once, then calls its handler when told to.
import { randomUUID } from "node:crypto";
import { pathToFileURL } from "node:url";

const { handler } = await import(pathToFileURL(`${process.env.LAMBDA_TASK_ROOT}/index.mjs`).href);

process.on("disconnect", () => process.exit());
process.on("message", ({ deadline }) => {
  const context = {
    awsRequestId: randomUUID(),
    invokedFunctionArn: "arn:aws:lambda:us-east-1:000000000000:function:coppice",
    getRemainingTimeInMillis: () => deadline - Date.now(),
  };
  handler({}, context).then(
    () => process.send({}),
    (error) => process.send({ error: error.message }),
  );
});
process.send({ initMs: performance.now() });
