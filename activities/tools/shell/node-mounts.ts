// The worker's own Node and npm, which often live in a home folder that the sandbox lacks.

import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isWithin } from "../../workspace/paths.js";

/** Where the sandbox has them. */
export const NODE = "/opt/node";

let sharedObjects: string[] | undefined;

/** The libraries in `folder` that this process has loaded, under the names that it asked for. */
function listLibraries(folder: string): string[] {
  if (!(process.config.variables as { node_shared?: boolean }).node_shared) return [];
  // A report would otherwise look up the name of every peer.
  const report = process.report as typeof process.report & { excludeNetwork: boolean };
  if (!sharedObjects) {
    const { excludeNetwork } = report;
    report.excludeNetwork = true;
    ({ sharedObjects } = report.getReport() as { sharedObjects: string[] });
    report.excludeNetwork = excludeNetwork;
  }
  return sharedObjects.map((path) => resolve(path)).filter((path) => dirname(path) === folder);
}

export function nodeMounts(): string[] {
  const node = realpathSync(process.execPath);
  if (isWithin("/usr", node)) return [];
  const lib = join(node, "../../lib");
  const npm = join(lib, "node_modules/npm");
  const mounts = [
    ["--ro-bind", node, `${NODE}/bin/node`],
    // Some builds, such as conda-forge's, keep most of Node there.
    ...listLibraries(lib).map((path) => ["--ro-bind", path, `${NODE}/lib/${basename(path)}`]),
  ].flat();
  if (!existsSync(npm)) return mounts;
  const links = ["npm", "npx"].flatMap((name) => [
    "--symlink",
    `${NODE}/npm/bin/${name}-cli.js`,
    `${NODE}/bin/${name}`,
  ]);
  return [...mounts, "--ro-bind", npm, `${NODE}/npm`, ...links];
}
