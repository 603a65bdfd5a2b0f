// How often a worker's activities heartbeat. A busy worker beats less often, rather than flood the server.

import type { Context } from "@temporalio/activity";
import type { Clock } from "../../core/schema/clock.js";
import { LONGEST_BEAT_MS } from "./aborting.js";

/** A cancel arrives in the reply to a heartbeat, so this is how quickly one is noticed. */
export const HEARTBEAT_MS = 1000;
const BEATS_PER_SECOND = 50;
/** A start costs Temporal about as much as this many beats, and a wide spawn waits for its last one. */
const BEATS_PER_START = 5;

/** `starts` is how many of the worker's activities began in the last second. */
export function heartbeatIntervalMs(activities: number, starts = 0): number {
  const beats = activities + BEATS_PER_START * starts;
  return Math.max(HEARTBEAT_MS, (beats * 1000) / BEATS_PER_SECOND);
}

interface Load {
  activities: number;
  startedAt: number[];
}

/** By each worker's clock. */
const loads = new WeakMap<Clock, Load>();

function countRecentStarts({ startedAt }: Load, now: number): number {
  while ((startedAt[0] ?? now) <= now - 1000) startedAt.shift();
  return startedAt.length;
}

/** Heartbeats until stopped. `onBeat` runs beside it, one at a time, and its failures are ignored. */
export function startHeartbeat(
  clock: Clock,
  context: Pick<Context, "heartbeat" | "info">,
  onBeat: () => Promise<void>,
): () => void {
  const load = loads.get(clock) ?? { activities: 0, startedAt: [] };
  loads.set(clock, load);
  const timeout = context.info.heartbeatTimeoutMs || Number.POSITIVE_INFINITY;
  let cancelTimer = (): void => {};
  let busy = false;

  /** The load is looked at again each second, so beats quicken as soon as it has passed. */
  function beatWhenDue(waited: number): void {
    const paced = heartbeatIntervalMs(load.activities, countRecentStarts(load, clock.now()));
    const left = Math.min(timeout / 4, LONGEST_BEAT_MS, paced) - waited;
    const step = Math.min(left, HEARTBEAT_MS);
    if (step > 0) cancelTimer = clock.after(step, () => beatWhenDue(waited + step));
    else beat();
  }

  function beat(): void {
    context.heartbeat();
    beatWhenDue(0);
    if (busy) return;
    busy = true;
    onBeat()
      .catch(() => {})
      .finally(() => {
        busy = false;
      });
  }

  load.activities++;
  load.startedAt.push(clock.now());
  beatWhenDue(0);
  return () => {
    load.activities--;
    cancelTimer();
  };
}
