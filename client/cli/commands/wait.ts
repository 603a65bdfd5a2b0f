import type { Command } from "commander";
import type { AttendOptions } from "../attend.js";
import { withCoppice } from "../connection.js";
import { sessionId } from "../flags.js";
import { outOption, strictOption } from "../run-options.js";

export function register(program: Command): void {
  program
    .command("wait")
    .description("attach to a run, and print its result. Ctrl-C only detaches")
    .argument("<id>", "a root or any child", sessionId)
    .addOption(strictOption())
    .addOption(outOption())
    .action(async (id: string, _: unknown, command: Command) => {
      const options = command.optsWithGlobals<AttendOptions>();
      const { attend } = await import("../attend.js");
      await withCoppice(options, (coppice) =>
        attend(coppice, options, "detach", async () => {
          const handle = coppice.handle(id);
          // A wrong id or wrong settings fail here. Later, an outage is waited out.
          await handle.activeTree();
          return handle;
        }),
      );
    });
}
