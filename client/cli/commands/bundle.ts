import { type Command, Option } from "commander";
import type { BundleOptions } from "../../../worker/bundle/bundle.js";
import { deploymentName, repeated, versionName } from "../deployment-flags.js";
import { type Globals, note, print } from "../output.js";

export function register(program: Command): void {
  program
    .command("bundle")
    .description("build a Lambda worker with this config, its agent files and its plugins")
    .option("--out <folder>", "where to build it", "coppice-bundle")
    .addOption(
      new Option("--architecture <name>", "the function's processor")
        .choices(["x86_64", "arm64"])
        .default("x86_64"),
    )
    .option("--include <path>", "another file or folder to take along; repeatable", repeated)
    .option("--deployment-name <name>", "the worker deployment", deploymentName, "coppice")
    .option("--build-id <id>", "its version (default: a hash of the bundle)", versionName)
    .action(async (_: unknown, command: Command) => {
      const options = command.optsWithGlobals<Globals & BundleOptions>();
      const { buildBundle, megabytes } = await import("../../../worker/bundle/bundle.js");
      const report = await buildBundle(options);
      note(report.warnings.map((warning) => `warning: ${warning}`));
      print(options, report, [
        `Built ${report.path} for ${report.architecture}.`,
        `  Handler     ${report.handler}`,
        `  Deployment  ${report.deployment_name}`,
        `  Build id    ${report.build_id}`,
        `  Size        ${megabytes(report.bytes)} of Lambda's ${megabytes(report.limit_bytes)}`,
      ]);
    });
}
