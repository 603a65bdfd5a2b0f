import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "../../dist/infra/local/servers.js";

const NOBODY = 65_534;

/** No commit waits for the disk, which is how Temporal's dev server and dynalite run too. */
export async function startPostgres() {
  const dir = mkdtempSync(join(tmpdir(), "coppice-postgres-"));
  const bin = process.env.BENCH_POSTGRES_BIN;
  const options = { cwd: dir, env: { LC_ALL: "C" } };
  // Postgres refuses to run as root.
  if (process.getuid() === 0) {
    chownSync(dir, NOBODY, NOBODY);
    Object.assign(options, { uid: NOBODY, gid: NOBODY });
  }
  execFileSync(
    join(bin, "initdb"),
    ["-D", "data", "-U", "bench", "-A", "trust", "-E", "UTF8"],
    options,
  );
  const port = await freePort();
  const settings = [
    "synchronous_commit=off",
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    `port=${port}`,
  ];
  const server = spawn(
    join(bin, "postgres"),
    ["-D", "data", ...settings.flatMap((each) => ["-c", each])],
    options,
  );
  const exited = once(server, "exit");
  await new Promise((resolve, reject) => {
    server.stderr.on("data", (text) => text.includes("ready to accept") && resolve());
    exited.then(() => reject(new Error("Postgres did not start")));
  });
  return {
    url: `postgresql://bench@127.0.0.1:${port}/postgres`,
    async stop() {
      server.kill("SIGQUIT");
      await exited;
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
