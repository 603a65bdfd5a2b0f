import { Session } from "node:inspector";
import { PerformanceObserver, performance } from "node:perf_hooks";
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from "node:v8";

const SEMI_SPACE_MB = 16;
const IDLE_MS = 15_000;
const IDLE_UTILIZATION = 0.03;
/** Less garbage than this is not worth a full collection. */
const SLACK_BYTES = 16 * 2 ** 20;

/** Keeps a long-running worker's heap close to what it needs. */
export function manageHeap(): void {
  limitHeapGrowth();
  shrinkHeapWhenIdle();
}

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

/** V8 can keep what a burst of work took for good, though a provider batch may then take a day. */
export function shrinkHeapWhenIdle(idleMs = IDLE_MS): void {
  const heapBytes = (): number => getHeapStatistics().total_physical_size;
  let [since, least] = [performance.eventLoopUtilization(), 0];
  setInterval(() => {
    const isIdle = performance.eventLoopUtilization(since).utilization < IDLE_UTILIZATION;
    since = performance.eventLoopUtilization();
    if (!isIdle || heapBytes() < least + SLACK_BYTES) return;
    // Unlike `gc()`, this needs no flag and also gives the free pages back. It opens no port.
    const inspector = new Session();
    inspector.connect();
    inspector.post("HeapProfiler.collectGarbage", () => {
      least = heapBytes();
      setImmediate(() => inspector.disconnect());
    });
  }, idleMs).unref();
}
