import { readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";

/** A bundle before it is written: each path in it, and the file to copy there or its bytes. */
export type Files = Map<string, string | Uint8Array>;

/** The relative paths of a folder's files, through links, without the names that `skip` matches. */
export function filesUnder(folder: string, skip: RegExp, above: string[] = []): string[] {
  const real = realpathSync(folder);
  if (above.includes(real)) return [];
  return readdirSync(folder)
    .filter((name) => !skip.test(name))
    .flatMap((name) => {
      const stats = statSync(join(folder, name), { throwIfNoEntry: false });
      if (!stats?.isDirectory()) return stats?.isFile() ? [name] : [];
      return filesUnder(join(folder, name), skip, [...above, real]).map((path) => join(name, path));
    });
}

export function sizeOf(content: string | Uint8Array): number {
  return typeof content === "string" ? statSync(content).size : content.length;
}
