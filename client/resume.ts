import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import { batchOf } from "../core/batch/progress.js";
import { CoppiceError } from "../core/errors.js";
import { rootOf, treeOrder } from "../core/ids.js";
import { type RestartPlan, sessionsToResume } from "../core/restart-plan.js";
import type { Header } from "../core/result.js";
import { sealRoot } from "../infra/store/seal-batch.js";
import { type Backend, notFound } from "./backend.js";
import { planBatchRestart } from "./batch/rows.js";
import { outcomeOf } from "./outcome.js";

/** A root's header, after recording its end if its workflow closed without doing so. */
export async function settledRoot(backend: Backend, id: string): Promise<Header> {
  const batchId = batchOf(id);
  if (batchId) {
    const message = `${id} is part of a batch, and spends its money. Name the batch, ${batchId}.`;
    throw new CoppiceError("invalid_request", message);
  }
  if (rootOf(id) !== id) {
    throw new CoppiceError("invalid_request", `${id} is a child. Name its root, ${rootOf(id)}.`);
  }
  const header = await backend.store.headers.get(id);
  if (!header) throw notFound(id);
  if (header.status !== "running" || (await backend.fateOf(id)).open) return header;
  await backend.ensureWorker();
  await outcomeOf(backend, id, header.run);
  // The end may have reached the log without reaching the header.
  await sealRoot(backend, id);
  return (await backend.store.headers.get(id)) ?? header;
}

/** Starts the root's next run. False if someone else has just done so. */
export async function startRun(
  backend: Backend,
  id: string,
  run: number,
  start: () => Promise<void>,
): Promise<boolean> {
  for (;;) {
    try {
      await start();
      return true;
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
    if (Number((await backend.memoOf(id)).run) >= run) return false;
    // The last run has recorded its end, and its workflow is about to close.
    await backend.pause(100);
  }
}

export async function planRestart(backend: Backend, id: string): Promise<RestartPlan> {
  const root = await settledRoot(backend, id);
  const { logs, headers, batches } = backend.store;
  const ledger = root.batch && (await batches.ledger(id));
  if (ledger?.ended) return planBatchRestart(backend.store, ledger);
  const state = await logs.load(id);
  if (!state?.ended) {
    throw new CoppiceError("invalid_request", `${id} is still running. Wait for it, or cancel it.`);
  }
  const resumed = await sessionsToResume(state, (child) => logs.load(child));
  const resumedIds = new Set(resumed.map(({ session_id }) => session_id));
  const sessions: RestartPlan["sessions"] = (await headers.subtree(id)).map(
    ({ session_id, agent_name, status }) => ({
      session_id,
      agent_name,
      status,
      action: resumedIds.delete(session_id) ? "resume" : status === "completed" ? "reuse" : "keep",
    }),
  );
  for (const session of resumed.filter(({ session_id }) => resumedIds.has(session_id))) {
    sessions.push({ ...session, status: "queued", action: "resume" });
  }
  sessions.sort((a, b) => treeOrder(a.session_id, b.session_id));
  return { session_id: id, spent_usd: root.total_cost_usd, cap_usd: root.slice_usd, sessions };
}
