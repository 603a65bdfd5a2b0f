import { expect, test } from "vitest";
import { agents, callsBy, tool, worker } from "../../support/agents.js";
import { audit } from "../../support/audit.js";
import { calls, gate, until } from "../../support/harness.js";
import { historyLengths } from "../../support/history-lengths.js";
import { startTemporal } from "../../support/services.js";
import { crew, endless, pay, stage } from "./stage.js";

/** The number of events at which a session continues as new. */
const THRESHOLD = 500;
const WRITES = 300;

test.concurrent(`${WRITES} writes finish under a limit of 1,000 history events, with turns, cap and deadline carried over (10)`, async (context) => {
  const temporal = await startTemporal({ dynamicConfig: { "limit.historyCount.error": 1000 } });
  context.onTestFinished(() => temporal.stop());
  const labels = Array.from({ length: WRITES }, (_, n) => `${n}`);
  const p = await stage(context, {
    env: { TEMPORAL_ADDRESS: temporal.address, COPPICE_HEARTBEAT_TIMEOUT_S: "60" },
    // Each step gets an activity of its own, as it would if writes were slow.
    worker: { sliceMs: () => 0 },
    script: ({ turn, toolsCallable }) =>
      toolsCallable ? calls(...labels.slice(turn * 10, turn * 10 + 10).map(pay)) : "out of turns",
  });
  const result = await p.run({ prompt: "root", max_turns: WRITES / 10, max_cost_usd: 3 });

  expect(result).toMatchObject({
    status: "error_max_turns",
    total_cost_usd: p.server.bill().cost_usd,
  });
  expect([p.server.calls.length, p.labels()]).toEqual([WRITES / 10 + 1, labels]);
  const lengths = await historyLengths(p, result.session_id);
  expect(lengths.length).toBeGreaterThan(2);
  const [{ state }] = await audit(p, result.session_id);
  expect(state.terms).toEqual(state.started.terms);
});

test.concurrent("a parent past its history threshold keeps its background child, hears it once, and cancels the next (11)", async (context) => {
  const hold = gate();
  const TURNS = 90;
  const p = await stage(context, {
    env: { COPPICE_HEARTBEAT_TIMEOUT_S: "60" },
    config: crew(),
    script: agents({
      root({ turn, lastText }) {
        const background = (prompt) => worker(prompt, { background: true });
        if (turn === 0) return calls(background("first"));
        if (lastText.includes("ANSWER")) return calls(background("second"));
        const browses = turn !== TURNS && turn < 2 * TURNS + 2;
        return browses ? calls(tool("glob", { pattern: `${turn}` })) : "waiting";
      },
      first: { text: "ANSWER", hold },
      second: endless,
    }),
  });
  const handle = await p.start("root");
  const waits = (times) =>
    until(() => p.server.calls.filter(({ reply }) => reply?.text === "waiting").length === times);
  const overThreshold = expect.toSatisfy((length) => length > THRESHOLD);

  await waits(1);
  expect(await historyLengths(p, handle.id)).toEqual([overThreshold]);
  hold.open();
  await waits(2);
  expect(await historyLengths(p, handle.id)).toEqual([overThreshold, overThreshold]);
  const { messages } = callsBy(p.server, "root").at(-1);
  expect(messages.filter(({ text }) => text.includes("ANSWER"))).toHaveLength(1);

  expect(await handle.cancel()).toMatchObject({
    status: "cancelled",
    descendants: { completed: 1, cancelled: 1 },
  });
  await until(() => p.server.openStreams() === 0);
  await audit(p, handle.id);
});
