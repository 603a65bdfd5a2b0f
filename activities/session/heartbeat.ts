// How often a worker's activities heartbeat. A busy worker beats less often, rather than flood the server.

import type { Context } from "@temporalio/activity";
import type { Clock } from "../../core/schema/clock.js";
import { LONGEST_BEAT_MS } from "./aborting.js";

/** A cancel arrives in the reply to a heartbeat, so this is how quickly one is noticed. */
export const HEARTBEAT_MS = 1000;
const BEATS_PER_SECOND = 50;
/** A start or an end costs Temporal about as much as this many beats, and a parent waits for the last. */
const BEATS_PER_CHANGE = 5;

/** `changes` is how many of the worker's activities began or finished in the last second. */
export function heartbeatIntervalMs(activities: number, changes = 0): number {
  const beats = activities + BEATS_PER_CHANGE * changes;
  return Math.max(HEARTBEAT_MS, (beats * 1000) / BEATS_PER_SECOND);
}

interface Load {
  activities: number;
  changedAt: number[];
  /** Until then, the siblings of a cancelled activity may need a beat to hear of the same cancel. */
  urgentUntil: number;
}

/** By each worker's clock. */
const loads = new WeakMap<Clock, Load>();

function changesToYieldTo({ changedAt, urgentUntil }: Load, now: number): number {
  while ((changedAt[0] ?? now) <= now - 1000) changedAt.shift();
  return now < urgentUntil ? 0 : changedAt.length;
}

/** Heartbeats until stopped. `onBeat` runs beside it, one at a time, and its failures are ignored. */
export function startHeartbeat(
  clock: Clock,
  context: Pick<Context, "heartbeat" | "info" | "cancellationSignal">,
  onBeat: () => Promise<void>,
): () => void {
  const load = loads.get(clock) ?? { activities: 0, changedAt: [], urgentUntil: 0 };
  loads.set(clock, load);
  const timeout = context.info.heartbeatTimeoutMs || Number.POSITIVE_INFINITY;
  let cancelTimer = (): void => {};
  let busy = false;

  /** The load is looked at again each second, so beats quicken as soon as it has passed. */
  function beatWhenDue(waited: number): void {
    const paced = heartbeatIntervalMs(load.activities, changesToYieldTo(load, clock.now()));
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
  load.changedAt.push(clock.now());
  beatWhenDue(0);
  return () => {
    load.activities--;
    if (context.cancellationSignal.aborted) load.urgentUntil = clock.now() + LONGEST_BEAT_MS;
    else load.changedAt.push(clock.now());
    cancelTimer();
  };
}
