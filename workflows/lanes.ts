import {
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  ChildWorkflowFailure,
  condition,
  continueAsNew,
  defineSignal,
  patched,
  setHandler,
  sleep,
} from "@temporalio/workflow";
import {
  type BatchActivities,
  groupLanes,
  LANE_GROUP_WORKFLOW,
  LANE_WORKFLOW,
  LANES_PER_GROUP,
  type LaneCursor,
  type LaneGroup,
  type LaneRange,
  laneGroupId,
  laneId,
} from "../core/batch/protocol.js";
import { SESSION_WORKFLOW, WAKE_SIGNAL } from "../core/schema/protocol.js";
import { activities, historyIsLong, throwCause } from "./conventions.js";
import { runChild } from "./start-child.js";

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 5000;

/** Runs lanes until all have closed. If any did not finish, it says so, with the reason if one failed. */
export async function runLanes({
  from,
  to,
  ...batch
}: LaneGroup): Promise<{ reason?: string } | undefined> {
  const all = new CancellationScope();
  let lost: { reason?: string } | undefined;
  const run = (type: string, workflowId: string, input: LaneGroup | LaneCursor): Promise<void> =>
    all
      .run(() => runChild(type, { workflowId, args: [input] }))
      .catch((error: unknown) => {
        lost = { reason: lost?.reason ?? rejectionIn(error) };
        // A lane that is lost keeps its slice, which the others could wait on for ever.
        all.cancel();
      });
  const runLane = (lane: number): Promise<void> =>
    run(LANE_WORKFLOW, laneId(batch.batch_id, lane), { ...batch, lane, step: 0 });
  const runGroup = (range: LaneRange): Promise<void> =>
    run(LANE_GROUP_WORKFLOW, laneGroupId(batch.batch_id, range.from), { ...batch, ...range });

  await Promise.all(
    to - from > LANES_PER_GROUP && patched("lane-groups")
      ? groupLanes(to).map(runGroup)
      : Array.from({ length: to - from }, (_, index) => runLane(from + index)),
  );
  return lost;
}

/** Stands between a wide batch and some of its lanes, and ends as the worst of them did. */
export async function batchLaneGroup(group: LaneGroup): Promise<void> {
  const lost = await runLanes(group);
  if (lost?.reason) throw ApplicationFailure.nonRetryable(lost.reason);
  if (lost) throw new CancelledFailure("Cancelled");
}

/** Runs one row after another. Between two it has no child, so it can always continue as new. */
export async function batchLane(start: LaneCursor): Promise<void> {
  const { heartbeat_timeout_s } = start;
  const { nextRow } = activities<BatchActivities>(heartbeat_timeout_s);
  const scope = CancellationScope.current();
  let [cursor, wait, woken] = [start, FIRST_WAIT_MS, false];
  setHandler(defineSignal(WAKE_SIGNAL), () => {
    woken = true;
  });
  while (!scope.consideredCancelled) {
    if (historyIsLong()) await continueAsNew(cursor);
    woken = false;
    const order = await nextRow(cursor).catch(throwCause);
    if (order.do === "stop") return;
    if (order.do === "run") {
      const input = { ...order.input, heartbeat_timeout_s };
      const row = runChild(SESSION_WORKFLOW, { workflowId: order.id, args: [input] });
      const rejection = await row.then(() => undefined, rejectionIn);
      [cursor, wait] = [{ ...cursor, step: cursor.step + 1, rejection }, FIRST_WAIT_MS];
    } else if (order.do === "sleep" && patched("lane-sleep")) {
      await condition(() => woken);
    } else {
      await sleep(wait);
      wait = Math.min(LONGEST_WAIT_MS, 2 * wait);
    }
  }
  // It still holds its last row's slice, so its batch must not take it for finished.
  if (patched("lane-cancel")) throw new CancelledFailure("Cancelled");
}

/** A row that ran carries its result in its failure. A refused row, or a failed lane, has only a message. */
function rejectionIn(error: unknown): string | undefined {
  const cause = error instanceof ChildWorkflowFailure ? error.cause : undefined;
  return cause instanceof ApplicationFailure && !cause.details?.length ? cause.message : undefined;
}
