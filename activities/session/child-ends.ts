import { LRUCache } from "lru-cache";
import type { EventOf } from "../../core/schema/events.js";
import type { Result } from "../../core/schema/result.js";
import type { WorkflowRun } from "./claim.js";

const CACHE_CHARACTERS = 8 * 1024 * 1024;

/** The ends that this worker has just stored, so that a parent of many need not read each one back. */
export class ChildEnds {
  readonly #results = new LRUCache<string, string>({
    maxSize: CACHE_CHARACTERS,
    sizeCalculation: (json) => json.length,
    ttl: 60_000,
    ttlAutopurge: true,
  });

  keep(parent: WorkflowRun, childId: string, { run, result }: EventOf<"ended">): void {
    this.#results.set(cacheKey(parent, childId, run), JSON.stringify(result));
  }

  take(parent: WorkflowRun, childId: string, run: number): Result | undefined {
    const key = cacheKey(parent, childId, run);
    const json = this.#results.get(key);
    this.#results.delete(key);
    return json && JSON.parse(json);
  }
}

/** The child's id is not enough: after a prune it can be that of another tree's child. */
function cacheKey({ runId }: WorkflowRun, childId: string, run: number): string {
  return `${runId} ${childId} ${run}`;
}
