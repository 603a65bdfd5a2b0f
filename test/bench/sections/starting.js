// What it takes to start: a command, the local stack, a Lambda handler and an install.
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { figure, median, repeat, row, seconds, spread } from "../figures.js";
import { CLI } from "../stage.js";
import { loop } from "../work.js";

const run = promisify(execFile);
const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const coppiceIn =
  (cwd, env) =>
  (...args) =>
    run(process.execPath, [CLI, ...args], { cwd, env });

/** These are quick and noisy, so each is run more often. */
const MORE_RUNS = 5;

export async function cli(stage) {
  const coppice = coppiceIn(stage.dir, stage.localEnv);
  await stage.system("bare-temporal");
  const ours = () => seconds(() => coppice("run", loop(0, 0).prompt));
  const bare = () =>
    seconds(() => run(process.execPath, [at("../systems/bare-script.js")], { env: stage.env }));
  try {
    const both = async () => [await ours(), await bare()];
    await repeat(3, both);
    const times = await repeat(MORE_RUNS * stage.runs, both);
    const [a, b] = [0, 1].map((index) => times.map((pair) => pair[index]));
    row("a one-turn `coppice run` on a warm stack", spread(a, "s"));
    row("a bare script that runs an empty workflow", spread(b, "s"));
    row("ratio", figure(median(a) / median(b)));
  } finally {
    await coppice("down");
  }
}

/** Seconds from the start of the process until the handler is loaded, and until it polls. */
async function lambdaStart(bundle, env) {
  const began = performance.now();
  const aws = {
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "bench",
    AWS_SECRET_ACCESS_KEY: "bench",
  };
  const child = fork(at("../../support/lambda-runtime.js"), {
    cwd: bundle,
    env: { ...env, ...aws, LAMBDA_TASK_ROOT: bundle, COPPICE_WORKSPACE_ROOTS: bundle },
    silent: true,
  });
  try {
    const [{ initMs }] = await once(child, "message");
    child.send({ deadline: Date.now() + 60_000 });
    for await (const line of createInterface({ input: child.stdout })) {
      if (JSON.parse(line).message === "Serving")
        return [initMs / 1000, (performance.now() - began) / 1000];
    }
    throw new Error("The handler ended before it polled");
  } finally {
    child.kill("SIGKILL");
  }
}

export async function cold(stage) {
  const coppice = coppiceIn(stage.dir, stage.localEnv);
  const ups = await repeat(stage.runs, async () => {
    rmSync(join(stage.dir, ".coppice"), { recursive: true, force: true });
    return seconds(() => coppice("up")).finally(() => coppice("down"));
  });
  row("the local stack, from no data", spread(ups, "s"));

  const bundle = join(stage.dir, "bundle");
  await coppice(
    "bundle",
    "--out",
    bundle,
    "--architecture",
    process.arch === "arm64" ? "arm64" : "x86_64",
  );
  const starts = await repeat(stage.runs, () => lambdaStart(bundle, stage.env));
  row(
    "the Lambda handler, until it is loaded",
    spread(
      starts.map(([loaded]) => loaded),
      "s",
    ),
  );
  row(
    "until it polls",
    spread(
      starts.map(([, polling]) => polling),
      "s",
    ),
  );
  row("its bundle", await sizeOf(bundle));
}

async function sizeOf(path) {
  const { stdout } = await run("du", ["-sb", path]);
  return `${figure(Number.parseInt(stdout, 10) / 2 ** 20)} MB`;
}

export async function install({ dir }) {
  const cwd = join(dir, "user");
  mkdirSync(cwd);
  const { stdout } = await run("npm", ["pack", "--ignore-scripts", "--json", at("../../..")], {
    cwd,
  });
  const tarball = join(cwd, JSON.parse(stdout)[0].filename);
  await run("npm", ["install", "--ignore-scripts", "--prefix", cwd, tarball], { cwd });
  row("the package", await sizeOf(tarball));
  row("installed, with its dependencies", await sizeOf(join(cwd, "node_modules")));
  row("of which Temporal's SDK", await sizeOf(join(cwd, "node_modules/@temporalio")));
}
