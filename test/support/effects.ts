import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/**
 * A plugin whose tools each add a line to a file, so that a test can count side effects across
 * processes. `pay` may not be repeated and `upsert` may. While the file `stall` exists, they act and
 * then do not report.
 */
export const EFFECTS_PLUGIN = `
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { defineTool } from "coppice";
import { z } from "zod";

const effect = (name, idempotent) =>
  defineTool({
    name,
    idempotent,
    description: "Has a side effect.",
    input: z.object({ label: z.string(), ms: z.number().default(0) }),
    async run({ label, ms }, { workspace, idempotency_key: key, signal }) {
      appendFileSync(join(workspace, "effects.jsonl"), JSON.stringify({ name, label, key }) + "\\n");
      await sleep(ms);
      while (existsSync(join(workspace, "stall"))) await sleep(50, undefined, { signal });
      return "did " + label;
    },
  });

export default [effect("pay", false), effect("upsert", true)];
`;

/** Every side effect so far, in order, as `{name, label, key}`. */
export function effectsIn(dir) {
  const path = join(dir, "effects.jsonl");
  const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n") : [];
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}
