import { expect, test } from "vitest";
import { toNano } from "../../../core/money/cost.js";
import { startBatch } from "../../simulation/batches.js";
import { createWorld } from "../../simulation/world.js";

const ROWS = 130;
const SECOND_GROUP = "B~lanes-from-101";

/** Runs a batch with a lane for each row. `onStart` is told of each workflow that starts. */
async function runLanes(onStart = (_id, _world) => {}) {
  // A row outlasts a cancel's way down, even to a lane that has yet to start.
  const script = () => ({ text: "done", ms: 5000 });
  const world = createWorld({ config: { profiles: { default: {} } }, script });
  const { temporal } = world;
  const start = temporal.start.bind(temporal);
  const started = [];
  temporal.start = (type, id, ...rest) => {
    const execution = start(type, id, ...rest);
    started.push(id);
    onStart(id, world);
    return execution;
  };
  await startBatch(world, Array(ROWS).fill("a"), { concurrency: ROWS, max_cost_usd: 100 });
  const result = await world.finish("B");
  expect(started.filter((id) => temporal.open(id))).toEqual([]);
  expect(toNano(result.total_cost_usd)).toBeGreaterThanOrEqual(world.billed());
  expect(result.batch.counts).toMatchObject({ pending: 0, running: 0 });
  return { result, started };
}

test("a wide batch starts its lanes through a workflow for each hundred", async () => {
  const { result, started } = await runLanes();
  expect(started.filter((id) => id.includes("~lanes-"))).toEqual(["B~lanes-from-1", SECOND_GROUP]);
  expect(started.filter((id) => id.includes("~lane-"))).toHaveLength(ROWS);
  expect(result.batch.counts.completed).toBe(ROWS);
});

test.each([
  ["the batch is cancelled", "B~lane-50", ({ temporal }) => temporal.cancel("B")],
  ["the batch is terminated", "B~1", ({ temporal }) => temporal.terminate("B")],
  ["a group is terminated", "B~1", ({ temporal }) => temporal.terminate(SECOND_GROUP)],
])("no lane is left and every row is counted if %s", async (_, when, act) => {
  const { result } = await runLanes((id, world) => id === when && act(world));
  expect(result.status).toBe("cancelled");
});

test("a lane that fails in a group fails its batch, with the reason", async () => {
  const { result } = await runLanes((id, { store, temporal }) => {
    if (id !== "B") return;
    const ticket = store.batches.ticket.bind(store.batches);
    store.batches.ticket = (...args) =>
      temporal.open(SECOND_GROUP) ? Promise.reject(new Error("a bad ticket")) : ticket(...args);
  });
  expect(result.failure.message).toBe("A lane of the batch failed: a bad ticket");
});
