import { expect, onTestFinished, test } from "vitest";
import { project, textOf } from "../support/harness.js";
import { startTemporal } from "../support/services.js";
import { numbered, resultsOf } from "./rows.js";

test("scenario 10: 500 rows finish where a workflow may have 1,000 events", {
  timeout: 400_000,
}, async () => {
  const server = await startTemporal({ dynamicConfig: { "limit.historyCount.error": 1000 } });
  onTestFinished(() => server.stop());
  const script = ({ prompt }) => ({ text: `re: ${prompt}`, usage: { output: 100 } });
  const app = await project({ script, env: { TEMPORAL_ADDRESS: server.address } });
  // Two workers, so that they race for the ledger.
  await app.startWorker();
  const rows = numbered(500);
  // They cost about $0.80, and each could cost $0.13.
  const handle = await app.coppice.batch({ rows, concurrency: 6, max_cost_usd: 1.5 });

  const result = await handle.result();
  expect(result).toMatchObject({ status: "completed", batch: { counts: { completed: 500 } } });
  expect(result.total_cost_usd).toBeCloseTo(app.server.bill().cost_usd, 9);
  expect((await resultsOf(handle)).map(textOf)).toEqual(rows.map(({ prompt }) => `re: ${prompt}`));
  expect(app.server.calls).toHaveLength(500);
  const { events } = await app.temporal.workflow.getHandle(`${handle.id}~lane-1`).fetchHistory();
  expect(events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId).not.toBe("");
});
