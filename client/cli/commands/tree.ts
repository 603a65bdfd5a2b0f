import type { Command } from "commander";
import { withCoppice } from "../connection.js";
import { sessionId } from "../flags.js";
import { type Globals, isJson, note, print } from "../output.js";

export function register(program: Command): void {
  program
    .command("tree")
    .description("show a session and its descendants, with their status and cost")
    .argument("<id>", "a root or any child", sessionId)
    .action(async (id: string, _: unknown, command: Command) => {
      const options = command.optsWithGlobals<Globals>();
      const sessions = await withCoppice(options, (coppice) => coppice.handle(id).tree());
      if (sessions.length === 0) note(`No worker has begun ${id} yet.`);
      const { treeLines } = await import("../tree-lines.js");
      print(options, { sessions }, isJson(options) || !sessions[0] ? "" : treeLines(sessions));
    });
}
