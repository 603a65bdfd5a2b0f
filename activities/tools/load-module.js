import { existsSync } from "node:fs";

/** Loads a module of this folder in a new thread or process: compiled if built, else its source. */
export async function loadModule(name) {
  const compiled = new URL(`./${name}.js`, import.meta.url);
  if (existsSync(compiled)) return import(compiled.href);
  const { createJiti } = await import("jiti");
  return createJiti(import.meta.url).import(`./${name}.ts`);
}
