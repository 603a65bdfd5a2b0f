import { setMaxListeners } from "node:events";

/** Node's timers overflow past this. An earlier abort only makes the step run again. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Runs `work` with a signal that aborts with any of `signals`, or at the time `until`. */
export async function abortableUntil<T>(
  until: number,
  signals: AbortSignal[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal, ...signals);
  const abort = (): void => controller.abort();
  const timer = setTimeout(abort, Math.min(LONGEST_TIMER_MS, until - Date.now() + 1));
  // Not AbortSignal.any, which on Node 20 leaves a trace of every call on a long-lived signal.
  for (const signal of signals) signal.addEventListener("abort", abort);
  if (signals.some((signal) => signal.aborted)) abort();
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    for (const signal of signals) signal.removeEventListener("abort", abort);
  }
}

/** How long a tool gets, after an abort, to stop by itself. */
const WIND_DOWN_MS = 3000;

/** Rejects soon after `signal` aborts even if `work` ignores it, so no plugin can hold up a cancel. */
export async function orAbandon<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  let giveUp = (): void => {};
  const abandoned = new Promise<never>((_, reject) => {
    giveUp = () => {
      timer = setTimeout(reject, WIND_DOWN_MS, signal.reason);
    };
  });
  if (signal.aborted) giveUp();
  else signal.addEventListener("abort", giveUp);
  try {
    return await Promise.race([work, abandoned]);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", giveUp);
  }
}
