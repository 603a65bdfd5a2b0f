import { expect, test, vi } from "vitest";
import { ChildEnds } from "../../../activities/session/child-ends.js";
import { createWorld } from "../../simulation/world.js";
import { agents, echo, RICH, team, worker } from "../../support/agents.js";

const spawning = (child) =>
  createWorld({
    config: team({}, {}, RICH),
    script: agents({ root: [{ toolCalls: [worker("w")] }, echo], w: child }),
  });

test("a parent does not read back the end of a child that ran on its own worker", async () => {
  const world = spawning("the child's answer");
  const pageAt = vi.spyOn(world.store.logs, "pageAt");

  const { final_message } = await world.run("root");
  expect(final_message.content[0].text).toContain("the child's answer");
  expect(pageAt.mock.calls.filter(([id]) => id === "R.1")).toEqual([]);
});

test("a child's end is given once, and only to the run that started it", () => {
  const [ends, parent, result] = [new ChildEnds(), { runId: "a" }, { status: "completed" }];
  ends.keep(parent, "R.1", { run: 1, result });

  expect([
    ends.take({ runId: "another tree's" }, "R.1", 1),
    ends.take(parent, "R.1", 2),
    ends.take(parent, "R.1", 1),
    ends.take(parent, "R.1", 1),
  ]).toEqual([undefined, undefined, result, undefined]);
});

test.for([
  [800, ["completed"]],
  [1300, ["running", "completed"]],
])("a child that takes %i ms is listed as %j", async ([ms, statuses]) => {
  const world = spawning({ text: "ok", ms });
  const put = vi.spyOn(world.store.headers, "put");

  await world.run("root");
  const headers = put.mock.calls.map(([header]) => header);
  expect(headers.flatMap((each) => (each.session_id === "R.1" ? each.status : []))).toEqual(
    statuses,
  );
});
