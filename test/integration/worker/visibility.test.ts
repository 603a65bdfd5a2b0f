import { expect, onTestFinished, test } from "vitest";
import { agents, echo, team, worker } from "../../support/agents.js";
import { project, textOf } from "../../support/harness.js";
import { startTemporal } from "../../support/services.js";

async function runFamily(env = {}) {
  const script = agents({ root: [{ toolCalls: [worker("w")] }, echo], w: "the child's answer" });
  const p = await project({ config: team(), script, env });
  const result = await p.run("root");
  expect(textOf(result)).toContain("the child's answer");
  const [root, child] = ["", ".1"].map((path) =>
    p.temporal.workflow.getHandle(result.session_id + path),
  );
  const [started] = (await child.fetchHistory()).events;
  const { searchAttributes } = started.workflowExecutionStartedEventAttributes;
  return { root, child, buildIds: searchAttributes?.indexedFields.BuildIds };
}

test("a child starts with the search attributes that Temporal would otherwise add", async () => {
  const { root, child, buildIds } = await runFamily();
  const [added, kept] = await Promise.all([root.describe(), child.describe()]);

  const given = { BuildIds: JSON.parse(Buffer.from(buildIds.data).toString()) };
  expect(given).toEqual(added.searchAttributes);
  expect(given).toEqual(kept.searchAttributes);
});

test("on a server that refuses them, the child starts without", async () => {
  const dynamicConfig = { "frontend.searchAttributesNumberOfKeysLimit": 0 };
  const temporal = await startTemporal({ dynamicConfig });
  onTestFinished(() => temporal.stop());
  const { root, buildIds } = await runFamily({ TEMPORAL_ADDRESS: temporal.address });

  expect(buildIds).toBeUndefined();
  const { events } = await root.fetchHistory();
  expect(events.filter((event) => event.workflowTaskFailedEventAttributes)).toHaveLength(1);
});
