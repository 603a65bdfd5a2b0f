import pLimit from "p-limit";
import type { Dependencies } from "../activities/session/session.js";
import { seal } from "../infra/store/seal.js";

/**
 * Records the end of each root whose workflow closed without doing so, and of its descendants.
 * Children of a live parent need no sweep: the parent sees them close. Returns the ids it closed.
 */
export async function sweep(deps: Dependencies): Promise<string[]> {
  const open: string[] = [];
  for await (const { session_id } of deps.store.headers.open()) open.push(session_id);
  const closed = await pLimit(4).map(open, async (id) => {
    if ((await deps.fateOf(id)).open) return [];
    const told: Promise<void>[] = [];
    const onCommit: Dependencies["onCommit"] = (events, state) => {
      deps.onCommit?.(events, state);
      if (state.ended) told.push(deps.notify(state.ended, state));
    };
    const result = await seal({ ...deps, onCommit }, id);
    await Promise.all(told);
    return result ? [id] : [];
  });
  return closed.flat();
}
