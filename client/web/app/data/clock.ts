import { useEffect, useState } from "preact/hooks";

/** One clock for the whole page, so that two figures for the same span never disagree. */
let now = Date.now();
const watchers = new Set<(now: number) => void>();

setInterval(() => {
  now = Date.now();
  for (const tell of watchers) tell(now);
}, 1000);

/** The time, to within a second. While `ticking`, the caller is drawn again as it moves. */
export function useNow(ticking: boolean): number {
  const [, tell] = useState(now);
  useEffect(() => {
    if (!ticking) return;
    watchers.add(tell);
    return () => void watchers.delete(tell);
  }, [ticking]);
  return now;
}
