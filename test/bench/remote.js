// Each system has a process of its own. These are the two ends of a call to one.
import { fork } from "node:child_process";
import { once } from "node:events";

export function answerCalls(methods) {
  process.on("message", async ({ method, args }) => {
    try {
      process.send({ value: await methods[method](...args) });
    } catch (error) {
      process.send({ error: [error.message, error.cause?.message].filter(Boolean).join(": ") });
    }
  });
  process.on("disconnect", () => process.exit());
  process.send({ type: "ready" });
}

/** Starts a module that sends `ready`. Calls go one at a time. */
export async function startProcess(module, options = {}) {
  const stdio = ["ignore", "ignore", process.env.BENCH_LOG ? "inherit" : "ignore", "ipc"];
  const child = fork(new URL(module, import.meta.url), { ...options, stdio });
  const exited = once(child, "exit");
  const next = async () => {
    const [message] = await Promise.race([once(child, "message"), exited.then(() => [])]);
    if (!message) throw new Error(`${module} exited. Set BENCH_LOG=1 to see why.`);
    if (message.error ?? message.message) throw new Error(message.error ?? message.message);
    return message.value;
  };
  await next();
  return {
    pid: child.pid,
    call(method, ...args) {
      child.send({ method, args });
      return next();
    },
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
