import { realpath, stat } from "node:fs/promises";
import { join, resolve, sep } from "node:path";
import { CoppiceError } from "../core/errors.js";

/** The real path of a workspace, which must be a folder under one of `roots`. */
export async function resolveWorkspace(
  path: string | undefined,
  base: string,
  roots: readonly string[],
): Promise<string> {
  const named = resolve(base, path ?? ".");
  const real = await realpath(named).catch(() => undefined);
  const realRoots = await Promise.all(
    roots.map((root) => realpath(root).catch(() => resolve(root))),
  );
  if (!realRoots.some((root) => join(real ?? named, sep).startsWith(join(root, sep)))) {
    throw new CoppiceError(
      "invalid_request",
      `The workspace ${named} is outside the folders that this worker allows (${roots.join(", ")}). Name one of those, or start the worker with --workspace-root.`,
    );
  }
  if (real && (await stat(real)).isDirectory()) return real;
  throw new CoppiceError(
    "invalid_request",
    `The workspace ${named} is not a folder on the worker. Name one that exists.`,
  );
}
