import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("demo")
    .description("run a tree over this folder with a scripted model: no key and no cost")
    .action(async (_: unknown, command: Command) => {
      const { demo } = await import("../demo/demo.js");
      await demo(command.optsWithGlobals());
    });
}
