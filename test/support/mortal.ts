import { rmSync } from "node:fs";

/** Wraps `startTemporal` or `startDynalite` as a server that can be killed and brought back. */
export async function mortal(start, onEnd) {
  const first = await start();
  const { dir, port } = first;
  let life = first;
  onEnd(async () => {
    await life.kill();
    await first.stop();
  });
  return {
    ...first,
    kill: () => life.kill(),
    /** On the same port and, unless it is to have `forgotten` everything, the same data. */
    async revive({ forgotten = false } = {}) {
      if (forgotten) rmSync(dir, { recursive: true });
      life = await start({ dir, port });
    },
  };
}
