import { setTimeout as sleep } from "node:timers/promises";
import { Client, Connection } from "@temporalio/client";
import { NativeConnection, Worker, type WorkerOptions } from "@temporalio/worker";
import { HEARTBEAT_MS } from "../activities/pulse.js";
import { messageOf } from "../core/errors.js";
import type { Endpoints } from "../infra/endpoints.js";
import { builtFile } from "../infra/local/stack.js";
import { createRuntime, type Runtime, type RuntimeOptions } from "./runtime.js";

export const SHUTDOWN_GRACE_MS = 10_000;
const SWEEP_MS = 15_000;
const SWEEP_ROOTS = 200;
/** A session in mid-call holds a slot and little else. */
const ACTIVITY_SLOTS = 1024;
/** After a halt, activities only have to log that they were cut off. */
const HALT_MS = 10_000;

export interface ServeOptions extends Omit<RuntimeOptions, "temporal" | "endpoints"> {
  endpoints: Endpoints;
  sweepMs?: number;
  /** Overrides of Temporal's worker options. */
  tuning?: Partial<WorkerOptions>;
}

/** A long-running worker that is polling. */
export interface Serving {
  worker: Worker;
  /** Settles once it has stopped, and rejects if it failed. */
  done: Promise<void>;
  /** Stops polling at once. Steps under way get `graceMs`, then move to another worker. */
  stop(graceMs?: number): Promise<void>;
}

async function sweepUntil(
  signal: AbortSignal,
  runtime: Runtime,
  options: ServeOptions,
): Promise<void> {
  const { logger, sweepMs = SWEEP_MS } = options;
  while (!signal.aborted) {
    await runtime.sweep(SWEEP_ROOTS).then(
      (closed) =>
        closed.length > 0 && logger.info("Closed trees whose workflows were gone", { closed }),
      (error: unknown) =>
        signal.aborted || logger.warn("The sweep failed", { reason: messageOf(error) }),
    );
    // Jittered, so that a fleet's sweeps spread out.
    await sleep(sweepMs * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
  }
}

export async function serve(options: ServeOptions): Promise<Serving> {
  const { temporal: address, namespace, taskQueue } = options.endpoints;
  const temporal = new Client({ connection: Connection.lazy(address), namespace });
  const runtime = await createRuntime({ ...options, temporal });
  const connection = await NativeConnection.connect(address);
  const worker = await Worker.create({
    connection,
    namespace,
    taskQueue,
    workflowBundle: { codePath: builtFile("workflow-bundle.js") },
    activities: runtime.activities,
    maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS,
    // Heartbeats are paced where they are sent. Left to itself the SDK would hold them back.
    maxHeartbeatThrottleInterval: HEARTBEAT_MS / 2,
    // `stop` keeps the grace period itself, since its length is known only then.
    shutdownGraceTime: "20 days",
    ...options.tuning,
  });

  const stopped = new AbortController();
  void sweepUntil(stopped.signal, runtime, options);
  const done = worker.run().finally(async () => {
    stopped.abort();
    await Promise.all([runtime.close(), connection.close(), temporal.connection.close()]);
  });
  const after = (ms: number, act: () => unknown): void => {
    sleep(ms, undefined, { signal: stopped.signal }).then(act, () => {});
  };
  return {
    worker,
    done,
    stop(graceMs = SHUTDOWN_GRACE_MS) {
      runtime.drain();
      if (worker.getState() === "RUNNING") worker.shutdown();
      after(graceMs, runtime.halt);
      // Gives up on a store that is away.
      after(graceMs + HALT_MS, runtime.close);
      return done;
    },
  };
}
