// `npm run bench`: installs the peers and what they need, then runs everything on one Node.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { prepareCheckout, root } from "./prepare-checkout.js";

prepareCheckout();
const { cachedProgram, findOnPath, installFromConda } = await import(
  "../dist/infra/local/programs.js"
);
const { findTemporalCli } = await import("../dist/infra/local/temporal-cli.js");
const { env } = process;
const cwd = join(root, "test/bench");

function run(command, ...args) {
  const { status } = spawnSync(command, args, { cwd, stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

/** Not in the cache: Postgres cannot be moved once installed, and as root it runs as another user. */
function installPostgres(conda) {
  const folder = mkdtempSync(join(tmpdir(), "coppice-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  chmodSync(folder, 0o755);
  const prefix = join(folder, "postgres");
  run(
    conda,
    "create",
    "-y",
    "-q",
    "-p",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    "postgresql",
  );
  return join(prefix, "bin");
}

const conda = findOnPath(env, "micromamba", "mamba", "conda");
const recent = Number.parseInt(process.versions.node, 10) >= 22;
if (!conda && !(recent && env.BENCH_POSTGRES_BIN)) {
  console.error(
    "The peers need Node 22 and Postgres. Install micromamba, or use that Node and name the folder of initdb in BENCH_POSTGRES_BIN.",
  );
  process.exit(1);
}
const lts = { name: "nodejs=24", program: "node" };
const node = recent
  ? process.execPath
  : (cachedProgram(lts, env) ?? (await installFromConda(lts, env, console.error)));
env.PATH = dirname(node) + delimiter + env.PATH;
env.COPPICE_TEMPORAL_CLI = await findTemporalCli(env, console.error);
env.BENCH_POSTGRES_BIN ??= installPostgres(conda);
if (!existsSync(join(cwd, "node_modules/.package-lock.json"))) run("npm", "ci", "--ignore-scripts");
run(node, "run.js", ...process.argv.slice(2));
