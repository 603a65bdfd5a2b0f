import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { tuneAllocator } from "../../../infra/config/allocator.js";

/** Makes garbage that outlives a collection or two, and prints the most MB that the young generation had. */
const CHURN = `
import { setImmediate } from "node:timers/promises";
import { getHeapSpaceStatistics } from "node:v8";
import { limitHeapGrowth } from "${pathToFileURL(resolve("dist/worker/hosts/heap.js"))}";
limitHeapGrowth(4);
const kept = [];
let most = 0;
for (let n = 0; n < 10_000; n++) {
  kept[n % 2000] = Array.from({ length: 200 }, (_, at) => ({ n, at }));
  if (n % 20 === 0) await setImmediate();
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
  most = Math.max(most, young.space_size / 2 ** 20);
}
console.log(most);`;

async function youngMb(NODE_OPTIONS) {
  const args = ["--input-type=module", "--eval", CHURN];
  return Number(
    (await promisify(execFile)(process.execPath, args, { env: { NODE_OPTIONS } })).stdout,
  );
}

test("a worker bounds its young generation with no flag, and leaves it to a user who gives one", async () => {
  // Two halves of 4 MB and a few pages. Its next step would double it.
  expect(await youngMb("")).toBeLessThan(12);
  expect(await youngMb("--max-semi-space-size=16")).toBeGreaterThan(16);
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
