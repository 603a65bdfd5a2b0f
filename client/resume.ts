import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import { CoppiceError } from "../core/errors.js";
import { rootOf, treeOrder } from "../core/ids.js";
import type { ResumeInput } from "../core/request.js";
import { type RestartPlan, sessionsToResume } from "../core/restart-plan.js";
import type { Header } from "../core/result.js";
import { seal } from "../infra/store/seal.js";
import { type Backend, notFound } from "./backend.js";
import { outcomeOf } from "./outcome.js";

/** A root's header, after recording its end if its workflow closed without doing so. */
export async function settledRoot(backend: Backend, id: string): Promise<Header> {
  if (rootOf(id) !== id) {
    throw new CoppiceError("invalid_request", `${id} is a child. Name its root, ${rootOf(id)}.`);
  }
  const header = await backend.store.headers.get(id);
  if (!header) throw notFound(id);
  if (header.status !== "running" || (await backend.fateOf(id)).open) return header;
  await backend.ensureWorker();
  await outcomeOf(backend, id, header.run);
  // The end may have reached the log without reaching the header.
  await seal(backend, id);
  return (await backend.store.headers.get(id)) ?? header;
}

/** Starts the root's next run. False if someone else has just done so. */
export async function startRun(backend: Backend, id: string, input: ResumeInput): Promise<boolean> {
  for (;;) {
    try {
      await backend.startSession(id, input);
      return true;
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
    const { memo } = await backend.call((temporal) => temporal.workflow.getHandle(id).describe());
    if (Number(memo?.run) >= input.run) return false;
    // The last run has recorded its end, and its workflow is about to close.
    await backend.pause(100);
  }
}

export async function planRestart(backend: Backend, id: string): Promise<RestartPlan> {
  const root = await settledRoot(backend, id);
  const { logs, headers } = backend.store;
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
