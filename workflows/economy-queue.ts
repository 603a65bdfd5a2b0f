import { condition, continueAsNew, defineSignal, setHandler, sleep } from "@temporalio/workflow";
import type { QueueActivities, QueueCursor } from "../core/schema/economy.js";
import { NUDGE_SIGNAL } from "../core/schema/protocol.js";
import { activities, historyIsLong } from "./conventions.js";

const nudge = defineSignal(NUDGE_SIGNAL);

/** However many calls arrive, the queue is read no more often than this. */
const REST_MS = 1000;

/**
 * Sends a tree's or a batch's waiting calls to the provider together, and polls for all of them. A
 * session starts it with a nudge, and it ends when nothing is left to wait for.
 */
export async function economyQueue(start: QueueCursor): Promise<void> {
  const { tendQueue } = activities<QueueActivities>(start.heartbeat_timeout_s);
  let [{ quiet_since, all_sent, ...queue }, nudged] = [start, false];
  setHandler(nudge, () => {
    nudged = true;
  });
  for (;;) {
    const cursor = nudged ? queue : { ...queue, quiet_since, all_sent };
    if (historyIsLong()) await continueAsNew(cursor);
    nudged = false;
    const next = await tendQueue(cursor);
    if (!next && !nudged) return;
    [quiet_since, all_sent] = [next?.quiet_since, next?.all_sent];
    if (await condition(() => nudged, next?.wait_ms ?? REST_MS)) await sleep(REST_MS);
  }
}
