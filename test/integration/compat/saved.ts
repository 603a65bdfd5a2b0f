import { readdirSync, readFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { constants, gunzipSync } from "node:zlib";

/** It holds a folder for each release, which `record-scenes.ts` fills. */
export const SAVED = fileURLToPath(new URL("../../saved", import.meta.url));

/** Each saved file whose name ends with one of `suffixes`, parsed. */
export function saved(...suffixes) {
  return readdirSync(SAVED, { recursive: true })
    .filter((name) => suffixes.some((suffix) => name.endsWith(suffix)))
    .sort()
    .map((name) => ({ name, content: JSON.parse(readFileSync(join(SAVED, name), "utf8")) }));
}

/** The endings of the files that hold a table's items. */
export const TABLES = [".items.json", ".table.json", ".store.json"];

/** Whatever in a recording, its payloads and its compressed items tells of the machine that made it. */
export function tracesOfMachine(content) {
  const texts = [];
  JSON.stringify(content, (key, value) => {
    if (typeof value !== "string") return value;
    const bytes = Buffer.from(value, key === "data" || key === "B" ? "base64" : "utf8");
    // Of a blob in several chunks, only the first can be read alone.
    const packed = key === "B" && value.startsWith("H4sI");
    texts.push(`${packed ? gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }) : bytes}`);
    return value;
  });
  const here = [tmpdir(), process.cwd(), `@${hostname()}`];
  const anywhere = /\/(home|Users|tmp|var|root|node_modules)\/|^\d+@/;
  return texts.filter((text) => anywhere.test(text) || here.some((trace) => text.includes(trace)));
}
