import pLimit from "p-limit";
import type { Draft } from "../../core/events.js";
import { dropQueued } from "../../core/next-step.js";
import type { Result } from "../../core/result.js";
import { type Grant, grantFor, keepingPromises } from "../../core/spawn.js";
import { childrenIn, type SessionState } from "../../core/state.js";
import { resultOf } from "../../core/summary.js";
import { LogConflict, LogWriter, type OnCommit } from "./log-writer.js";
import type { Store } from "./store.js";

/** Time for an activity to learn from a heartbeat that its workflow is gone, and settle its call. */
export const SETTLE_MS = 6000;

export type WorkflowFate =
  { open: true } | { open: false; closedAt: number; closing: Omit<Draft<"closing">, "type"> };

export interface Sealer {
  store: Store;
  fateOf(sessionId: string): Promise<WorkflowFate>;
  onCommit?: OnCommit;
}

/** A call that was reserved and never settled may have been billed in full, so it counts in full. */
export async function lostCall(store: Store, state: SessionState): Promise<Draft[]> {
  const { reservation } = state;
  if (!reservation) return [];
  const draft = await store.draft(state.started.session_id);
  const partial_text = draft?.seq === reservation.seq ? draft.text : "";
  return [
    { type: "call_failed", cost_nano: reservation.cost_nano, unconfirmed: true, partial_text },
  ];
}

/** What opens the run that `grant` starts, if the child's log does not have it yet. */
export async function openingOf(
  store: Store,
  { started, input, fork }: Grant,
  state: SessionState | undefined,
): Promise<Draft[]> {
  if (!state) {
    return [
      {
        ...started,
        inherited: fork && (await store.blobs.text(input.parent_session_id, fork.ref)),
      },
    ];
  }
  if (state.run >= input.run) return [];
  return [{ type: "resumed", run: input.run, terms: keepingPromises(started.terms, state) }];
}

/**
 * Records the end of a session whose workflow closed without doing so, after those of its
 * descendants. It never waits: `undefined` means that something is still winding down, so ask again.
 * A child needs its parent's `grant`, since it may never have begun. If so, and the parent is
 * `stopping`, nothing was lost: the stop overtook it.
 */
export async function seal(
  sealer: Sealer,
  sessionId: string,
  { grant, stopping }: { grant?: Grant; stopping?: boolean } = {},
): Promise<Result | undefined> {
  const { store } = sealer;
  // The log before the workflow: a restart in between then makes our write conflict.
  const state = await store.logs.load(sessionId);
  if (!state && !grant) return undefined;
  const log = new LogWriter(store, sessionId, state, sealer.onCommit);
  const opening = grant ? await openingOf(store, grant, state) : [];
  if (state?.ended && opening.length === 0) {
    await log.publish();
    return state.ended.result;
  }

  const fate = await sealer.fateOf(sessionId);
  if (fate.open || (state?.reservation && Date.now() < fate.closedAt + SETTLE_MS)) return undefined;
  const children = state ? await sealChildren(sealer, state) : [];
  if (!children) return undefined;

  const lost = state ? await lostCall(store, state) : [];
  log.append([...opening, ...lost, ...children]);
  const closing = stopping && opening.length > 0 ? { status: "cancelled" as const } : fate.closing;
  log.append([...dropQueued(log.state), { type: "closing", ...closing }]);
  const result = resultOf(log.state);
  log.append([{ type: "ended", run: log.state.run, result }]);
  try {
    await log.publish();
    return result;
  } catch (error) {
    if (error instanceof LogConflict) return undefined;
    throw error;
  }
}

async function sealChildren(sealer: Sealer, state: SessionState): Promise<Draft[] | undefined> {
  const ends = await pLimit(8).map(childrenIn(state, "running"), async (child) => {
    // Even one that has logged its end: until its workflow closes, a restart could not start it.
    if ((await sealer.fateOf(child.id)).open) return undefined;
    const grant = grantFor(state, child, state.seq);
    const result = await seal(sealer, child.id, { grant, stopping: true });
    return result && { type: "child_ended" as const, child_id: child.id, result };
  });
  return ends.every((end) => end !== undefined) ? ends : undefined;
}
