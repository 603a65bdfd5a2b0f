import { dirname, isAbsolute, resolve } from "node:path";
import { isFile, type Sources } from "./sources.js";

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.{1,2}\/[^"'\n]*)["']/g;
const ENDINGS = ["", ".ts", ".js", ".mts", ".mjs", ".cjs", ".json", "/index.ts", "/index.js"];

/** Where a `plugins` entry points, or `undefined` when it names a package. */
export function pluginPath(entry: string, dir: string): string | undefined {
  const path = resolve(dir, entry);
  const local = entry.startsWith(".") || isAbsolute(entry) || /\.[cm]?[jt]s$/.test(entry);
  return local || isFile(path) ? path : undefined;
}

/** Adds a plugin and the files that it imports by a relative path, since they run with it. */
export function addPluginFiles(file: string, sources: Sources): void {
  if (sources.paths.has(file)) return;
  for (const [, specifier = ""] of sources.bytes(file).toString().matchAll(RELATIVE_IMPORT)) {
    const base = resolve(dirname(file), specifier);
    const candidates = [...ENDINGS.map((end) => base + end), base.replace(/js$/, "ts")];
    for (const found of candidates.filter(isFile)) addPluginFiles(found, sources);
  }
}
