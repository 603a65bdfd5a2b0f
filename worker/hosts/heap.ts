import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

const SEMI_SPACE_MB = 16;

/**
 * Where memory is plentiful, V8 would let a busy worker hold hundreds of MB of garbage. This sets
 * from inside the process what Node's flags would, unless its user has given one of them.
 */
export function limitHeapGrowth(semiSpaceMb = SEMI_SPACE_MB): void {
  const given = [...process.execArgv, process.env.NODE_OPTIONS].join(" ");
  if (!/heap.growing/.test(given)) setFlagsFromString("--heap-growing-percent=20");
  if (/semi.space/.test(given)) return;

  // Only threads that start later obey this. The main one is held back by not letting it grow.
  setFlagsFromString(`--max-semi-space-size=${semiSpaceMb}`);
  let factor = 0;
  const adjust = (): void => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
    // It has two halves. V8 shrinks it while the worker is idle, so it must be able to grow back.
    const wanted = (young?.space_size ?? 0) > semiSpaceMb * 2 ** 20 ? 1 : 2;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${wanted}`);
    factor = wanted;
  };
  adjust();
  new PerformanceObserver(adjust).observe({ entryTypes: ["gc"] });
}
