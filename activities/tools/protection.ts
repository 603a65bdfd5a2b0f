import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isProtectedName } from "./names.js";
import { destinationOf, isWithin, isWithinAnyCase } from "./paths.js";
import type { Scope } from "./settings.js";

/** Protected by name, and listed here because each may be a link to somewhere that is not. */
const USUAL = ["coppice.yaml", "coppice.yml", ".mcp.json", ".coppice", ".git/config"];
const USUAL_FOLDERS = [".claude/agents", ".git/hooks"];
const OWN_CODE = resolve(fileURLToPath(import.meta.url), "../../..");

/** What no tool may change in one workspace. It is plain data, so that it can cross processes. */
export interface Protection {
  workspace: string;
  /** Absolute paths, both as configured and as resolved. */
  roots: string[];
}

/** Read afresh for each call, since links and git's settings change. */
export function protectionOf(scope: Scope): Protection {
  const workspace = destinationOf(scope.workspace);
  const { protected_paths, hidden_paths } = scope.settings;
  const usual = (names: string[]): string[] => names.map((name) => resolve(workspace, name));
  const folders = [...usual([...USUAL_FOLDERS, ...hooksPaths(workspace)]), ...protected_paths];
  const named = [...usual(USUAL), ...hidden_paths, ...folders, ...folders.flatMap(linksIn)];
  // Threads and commands start from these files, outside any sandbox.
  if (OWN_CODE !== workspace && isWithin(workspace, OWN_CODE)) named.push(OWN_CODE);
  const roots = new Set(named.flatMap((path) => [resolve(path), destinationOf(path)]));
  return { workspace, roots: [...roots] };
}

export function isProtected({ workspace, roots }: Protection, path: string): boolean {
  return (
    isProtectedName(relative(workspace, path)) || roots.some((root) => isWithinAnyCase(root, path))
  );
}

/** Whether a link or a file at this path would decide what a protected path leads to. */
export function steersProtected({ workspace, roots }: Protection, path: string): boolean {
  return (
    /(^|\/)\.(git|claude)$/i.test(relative(workspace, path)) ||
    roots.some((root) => isWithinAnyCase(path, root))
  );
}

function hooksPaths(workspace: string): string[] {
  const file = join(workspace, ".git/config");
  try {
    const config = statSync(file).isFile() ? readFileSync(file, "utf8") : "";
    const settings = config.matchAll(/^[ \t]*hookspath[ \t]*=[ \t]*"?([^"#;\r\n]+)/gim);
    return [...settings].map(([, path = ""]) => path.trim());
  } catch {
    return [];
  }
}

function linksIn(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter((entry) => entry.isSymbolicLink())
      .map(({ name }) => join(folder, name));
  } catch {
    return [];
  }
}
