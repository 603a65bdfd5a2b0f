import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { tuneAllocator } from "../../../infra/config/allocator.js";

/**
 * Makes garbage that outlives a collection or two, and prints the young generation's median MB. Its
 * peak depends on timing, since V8 lets it overflow while the old generation is being marked.
 */
const CHURN = `
import { setImmediate } from "node:timers/promises";
import { getHeapSpaceStatistics } from "node:v8";
import { limitHeapGrowth } from "${pathToFileURL(resolve("dist/worker/hosts/heap.js"))}";
limitHeapGrowth(4);
const kept = [];
const sizes = [];
for (let n = 0; n < 10_000; n++) {
  kept[n % 2000] = Array.from({ length: 200 }, (_, at) => ({ n, at }));
  if (n % 20 === 0) await setImmediate();
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
  sizes.push(young.space_size / 2 ** 20);
}
console.log(sizes.sort((a, b) => a - b)[5000]);`;

async function youngMb(NODE_OPTIONS) {
  const args = ["--input-type=module", "--eval", CHURN];
  return Number(
    (await promisify(execFile)(process.execPath, args, { env: { NODE_OPTIONS } })).stdout,
  );
}

test("a worker bounds its young generation with no flag, and leaves it to a user who gives one", async () => {
  // Two halves of 4 MB. Its next step would double it.
  expect(await youngMb("")).toBeLessThanOrEqual(8);
  expect(await youngMb("--max-semi-space-size=16")).toBeGreaterThan(16);
});

/** Leaves 100 MB of old garbage, idles until the heap has shrunk, and prints its MB before and after. */
const BURST = `
import { setTimeout as sleep } from "node:timers/promises";
import { getHeapStatistics } from "node:v8";
import { shrinkHeapWhenIdle } from "${pathToFileURL(resolve("dist/worker/hosts/heap.js"))}";
const heapMb = () => getHeapStatistics().total_physical_size / 2 ** 20;
globalThis.kept = Array.from({ length: 3_000_000 }, (_, at) => ({ at }));
const before = heapMb();
globalThis.kept = undefined;
shrinkHeapWhenIdle(500);
for (let n = 0; n < 60 && heapMb() > before / 2; n++) await sleep(500);
console.log(JSON.stringify([before, heapMb()]));`;

test("an idle worker gives back the heap that a burst of work took", async () => {
  // V8 would sometimes do so by itself, which would hide a fault.
  const args = ["--no-memory-reducer", "--input-type=module", "--eval", BURST];
  const [before, after] = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);

  expect(before).toBeGreaterThan(100);
  expect(after).toBeLessThan(20);
});

/** Prints what the process has once it has asked to be tuned. */
const RESTART = `
import { restartWithTunedAllocator } from "${pathToFileURL(resolve("dist/infra/config/allocator.js"))}";
console.log(process.pid);
restartWithTunedAllocator();
console.log(JSON.stringify([process.argv.slice(1), process.env.GLIBC_TUNABLES]));`;

async function linesOfRestart(env) {
  const args = ["--input-type=module", "--eval", RESTART, "two words"];
  return (await promisify(execFile)(process.execPath, args, { env })).stdout.trim().split("\n");
}

test.runIf(process.platform === "linux" && "execve" in process)(
  "a worker starts over once with its allocator tuned, keeping its id and arguments",
  async () => {
    const [before, after, seen] = await linesOfRestart({});
    expect(after).toBe(before);
    expect(JSON.parse(seen)).toEqual([["two words"], expect.stringContaining("tcache_count=0")]);
  },
);

test("a worker leaves the allocator to a user who has set it, even to nothing", async () => {
  expect((await linesOfRestart({ GLIBC_TUNABLES: "" })).slice(1)).toEqual(['[["two words"],""]']);
  expect(tuneAllocator({ GLIBC_TUNABLES: "theirs" })).toEqual({ GLIBC_TUNABLES: "theirs" });
});
