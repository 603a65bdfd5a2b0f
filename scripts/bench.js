// `npm run bench`: installs the peers and what they need, then runs everything on one Node.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { prepareCheckout, root } from "./prepare-checkout.js";

prepareCheckout();
const { cachedProgram, installFromConda } = await import("../dist/infra/local/programs.js");
const { findTemporalCli } = await import("../dist/infra/local/temporal-cli.js");
const { env } = process;
const cwd = join(root, "test/bench");

async function fromConda(name, program) {
  const wanted = { name, program };
  return (
    cachedProgram(wanted, env) ??
    installFromConda(wanted, env, console.error).catch((error) => {
      console.error(`The peers need ${name}, which comes from conda-forge: ${error.message}.`);
      process.exit(1);
    })
  );
}

function run(command, ...args) {
  const { status } = spawnSync(command, args, { cwd, stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

const recent = Number.parseInt(process.versions.node, 10) >= 22;
const node = recent ? process.execPath : await fromConda("nodejs=24", "node");
env.PATH = dirname(node) + delimiter + env.PATH;
env.COPPICE_TEMPORAL_CLI = await findTemporalCli(env, console.error);
env.BENCH_POSTGRES_BIN ??= dirname(await fromConda("postgresql", "postgres"));
if (!existsSync(join(cwd, "node_modules/.package-lock.json"))) run("npm", "ci", "--ignore-scripts");
run(node, "run.js", ...process.argv.slice(2));
