import { resolve } from "node:path";
import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("init")
    .description("write a starter coppice.yaml")
    .action(async (_: unknown, command: Command) => {
      const { config, output } = command.optsWithGlobals<{ config?: string; output?: string }>();
      const { writeStarter } = await import("../../../infra/config/starter.js");
      const path = resolve(config ?? "coppice.yaml");
      await writeStarter(path);
      const text = `Wrote ${path}. Next: coppice check`;
      process.stdout.write(`${output === "json" ? JSON.stringify({ path }) : text}\n`);
    });
}
