import type { Context } from "@temporalio/activity";

/** A cancel arrives in the reply to a heartbeat, so this is how quickly one is noticed. */
export const HEARTBEAT_MS = 1000;
/** A worker that is very busy beats less often, rather than flood the server. */
const BEATS_PER_SECOND = 50;

let beating = 0;

export function heartbeatIntervalMs(activities: number): number {
  return Math.max(HEARTBEAT_MS, (activities * 1000) / BEATS_PER_SECOND);
}

/** Heartbeats until stopped. `onBeat` runs beside it, one at a time, and its failures are ignored. */
export function startPulse(
  context: Context,
  onBeat: () => Promise<void> = async () => {},
): () => void {
  const longest = (context.info.heartbeatTimeoutMs || Number.POSITIVE_INFINITY) / 4;
  const interval = (): number => Math.min(longest, heartbeatIntervalMs(beating));
  let busy = false;
  const beat = (): void => {
    context.heartbeat();
    timer = setTimeout(beat, interval());
    if (busy) return;
    busy = true;
    onBeat()
      .catch(() => {})
      .finally(() => {
        busy = false;
      });
  };
  beating++;
  let timer = setTimeout(beat, interval());
  return () => {
    beating--;
    clearTimeout(timer);
  };
}
