// The ratios that Coppice's speed is held to. Two systems take turns, so that a drift slows both alike.
import { setTimeout as sleep } from "node:timers/promises";
import { figure, median, repeat, row, spread } from "../figures.js";
import { CHAIN, FAN, LONG, loop, PACED_MS, spawns } from "../work.js";
import { withSystem } from "./loops.js";

/** A stall shows only now and then, so finding one takes this many times the runs. */
const STALL_FACTOR = 20 / 7;
const PACED_TURNS = 3;
/** A run leaves timeouts in Temporal, which cost it work as they pass. The longest takes this long. */
const REST_MS = 30_000;

function report(name, ratio, target, evidence) {
  const verdict = ratio <= target ? "meets" : "misses";
  row(name, `${figure(ratio)}, which ${verdict} ${target}: ${evidence}`);
}

async function beside(stage, { name, work, peer, target }, after) {
  await withSystem(stage, "coppice", (timeOurs) =>
    withSystem(stage, peer, async (timeTheirs) => {
      const pairs = await repeat(stage.runs, async () => [
        await timeOurs(work),
        await timeTheirs(work),
      ]);
      const [ours, theirs] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
      const evidence = `${spread(ours, "s")} and ${spread(theirs, "s")}`;
      report(name, median(ours) / median(theirs), target, evidence);
      await after?.(timeOurs, ours);
    }),
  );
}

async function slowestFan({ runs }, time, earlier) {
  const more = await repeat(Math.round(runs * STALL_FACTOR) - runs, () => time(FAN));
  const all = [...earlier, ...more];
  const name = `\`fan\`'s slowest of ${all.length} runs, over its median`;
  report(name, Math.max(...all) / median(all), 1.3, spread(all, "s"));
}

/** The parent's two replies come at once. */
async function pacedFan({ runs }, time) {
  const { prompt, calls } = loop(PACED_TURNS - 1, 1000);
  const work = spawns(100, `${prompt.replace("TASK ", "")} paced`, calls);
  const times = await repeat(Math.min(runs, 3), () => sleep(REST_MS).then(() => time(work)));
  const modelS = (PACED_TURNS * PACED_MS) / 1000;
  const name = `100 children of ${PACED_TURNS} paced turns, over the model's own ${modelS} s`;
  report(name, median(times) / modelS, 1.2, `${spread(times, "s")}, median of ${times.length}`);
}

export async function targets(stage) {
  await beside(stage, { name: "`chain`, over DBOS", work: CHAIN, peer: "dbos", target: 0.95 });
  await beside(stage, { name: "`long`, over DBOS", work: LONG, peer: "dbos", target: 0.95 });
  const fan = { name: "`fan`, over bare Temporal", work: FAN, peer: "bare-temporal", target: 1.25 };
  await beside(stage, fan, async (time, earlier) => {
    await slowestFan(stage, time, earlier);
    await pacedFan(stage, time);
  });
}
