import { mkdirSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { builtFile } from "./built-file.js";
import { Child, type Observer } from "./child.js";

export const LOOPBACK = "127.0.0.1";
export const SERVER_GRACE_MS = 5000;
const START_TIMEOUT_MS = 90_000;

/** `preferred` if nothing listens on it, else a port of the system's choosing. */
export function freePort(preferred = 0): Promise<number> {
  return new Promise((resolve, reject) => {
    const probe = createServer();
    probe.on("error", (error) => (preferred === 0 ? reject(error) : resolve(freePort())));
    probe.listen(preferred, LOOPBACK, () => {
      const { port } = probe.address() as AddressInfo;
      probe.close(() => resolve(port));
    });
  });
}

/** A free port can be taken before the server binds it, so a start that lost one is tried again. */
export async function retryTakenPort<T>(start: () => Promise<T>, attempts = 4): Promise<T> {
  try {
    return await start();
  } catch (error) {
    if (attempts === 1 || !/address already in use/i.test(String(error))) throw error;
    return retryTakenPort(start, attempts - 1);
  }
}

export interface TemporalOptions extends Observer {
  cli: string;
  /** Where the database is kept. */
  dir: string;
  port: number;
  /** Omitted: no web UI. */
  uiPort?: number;
  dynamicConfig?: Record<string, unknown>;
}

/** Starts Temporal's dev server, and returns once it serves. */
export function launchTemporal(options: TemporalOptions): Promise<Child> {
  const { cli, dir, port, uiPort } = options;
  mkdirSync(dir, { recursive: true });
  // Eager activities halve a turn's round trips, and the pragmas make a wide tree 4 times as fast.
  const dynamic = {
    "system.enableActivityEagerExecution": true,
    // Teams take turns. Tasks that were queued before that was turned on are carried over.
    "matching.enableFairness": true,
    "matching.enableMigration": true,
    // Starts and ends of children queue for their parent. Otherwise they race for its lock, and one
    // that loses ten times is put off for about three seconds.
    "history.taskSchedulerEnableExecutionQueueScheduler": true,
    // The dev server would read the search attributes' names from its database for each workflow.
    "system.forceSearchAttributesCacheRefreshOnRead": false,
    ...options.dynamicConfig,
  };
  const args = [
    ["server", "start-dev", "--ip", LOOPBACK, "--port", `${port}`, "--log-level", "error"],
    uiPort === undefined ? ["--headless"] : ["--ui-port", `${uiPort}`],
    // Relative, since the name becomes part of a URI, where a folder's `?` or `#` would cut it.
    ["--db-filename", "temporal.db"],
    ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"],
    ...Object.entries(dynamic).map(([key, value]) => [
      "--dynamic-config-value",
      `${key}=${JSON.stringify(value)}`,
    ]),
  ].flat();
  return launch("Temporal", cli, args, dir, new RegExp(`Server:\\s+\\S+:${port}`), options);
}

/** Starts dynalite on disk, without the delays that it adds to imitate DynamoDB. */
export function launchDynalite(options: Observer & { dir: string; port: number }): Promise<Child> {
  const { dir, port } = options;
  mkdirSync(dir, { recursive: true });
  const args = [
    [builtFile("infra/local/dynalite-main.js")],
    ["--host", LOOPBACK, "--port", `${port}`, "--path", join(dir, "data")],
    ["--createTableMs", "0", "--updateTableMs", "0", "--deleteTableMs", "0"],
  ].flat();
  return launch("dynalite", process.execPath, args, dir, /Dynalite listening/, options);
}

/** Readiness is the server's own banner: an open port could be somebody else's. */
async function launch(
  name: string,
  command: string,
  args: string[],
  cwd: string,
  banner: RegExp,
  observer: Observer,
): Promise<Child> {
  const child = new Child(command, args, { cwd, env: plainEnv() }, observer);
  const announced = new Promise<void>((resolve) => {
    child.process.stdout?.on("data", function check() {
      if (!banner.test(child.tail)) return;
      child.process.stdout?.off("data", check);
      resolve();
    });
  });
  await child.started(name, announced, START_TIMEOUT_MS);
  return child;
}

/** An environment with none of the user's keys, and none of their settings for other clusters. */
export function plainEnv(): NodeJS.ProcessEnv {
  const { PATH, HOME, TMPDIR } = process.env;
  return { PATH, HOME, TMPDIR };
}
