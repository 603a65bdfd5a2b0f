import {
  CancellationScope,
  condition,
  continueAsNew,
  defineSignal,
  patched,
  setHandler,
  workflowInfo,
} from "@temporalio/workflow";
import {
  type ApprovalAnswer,
  type Cursor,
  DECIDE_SIGNAL,
  type SessionActivities,
  WAKE_SIGNAL,
  type WorkflowResult,
} from "../core/schema/protocol.js";
import type { SessionInput } from "../core/schema/request.js";
import { pageOfAnswers } from "./answers.js";
import { Children } from "./children.js";
import {
  ATTEMPTS_AFTER_CANCEL,
  activities,
  conclude,
  giveUpAsCancelled,
  historyIsCritical,
  historyIsLong,
  refuseSecondInput,
  throwCause,
} from "./conventions.js";

const decide = defineSignal<[ApprovalAnswer]>(DECIDE_SIGNAL);
const wake = defineSignal(WAKE_SIGNAL);

/**
 * The whole life of an agent. The activity takes turns and keeps the log; the workflow does what
 * an activity cannot: it runs children, waits for them, for people and for timers, and cancels.
 * `carried` is only for continue-as-new.
 */
export async function session(input: SessionInput, carried?: Cursor): Promise<WorkflowResult> {
  refuseSecondInput(carried);
  const { run = 1, heartbeat_timeout_s } = (input ?? {}) as {
    run?: number;
    heartbeat_timeout_s?: number;
  };
  const cursor: Cursor = carried ?? { run, step: 0, seq: 0, closed: [], answers: [] };
  const first_run_id = carried && workflowInfo().firstExecutionRunId;
  const scope = CancellationScope.current();
  const children = new Children();
  setHandler(decide, (answer) => void cursor.answers.push(answer));
  setHandler(wake, () => {
    if (!patched("inbox")) return;
    cursor.woken = true;
    children.wake();
  });

  async function live(cancelled: boolean): Promise<WorkflowResult> {
    const attempts = cancelled ? ATTEMPTS_AFTER_CANCEL : undefined;
    for (;;) {
      // Continuing as new loses child handles, so it waits for a moment with none.
      const winding_down = (historyIsCritical() && patched("wind-down")) || undefined;
      if (historyIsCritical() && !winding_down) await children.join();
      cursor.closed.push(...children.closed.splice(0));
      const answers = pageOfAnswers(cursor.answers);
      const more_answers = answers.length < cursor.answers.length || undefined;
      if (historyIsLong() && children.idle && !more_answers && !scope.consideredCancelled) {
        await continueAsNew({ heartbeat_timeout_s }, cursor);
      }

      cursor.step++;
      const opening = cursor.seq === 0 ? { input, parent: workflowInfo().parent } : undefined;
      const advance = {
        ...cursor,
        answers,
        more_answers,
        cancelled,
        opening,
        first_run_id,
        winding_down,
      };
      cursor.woken = undefined;
      const queue = cancelled ? undefined : cursor.task_queue;
      const { advanceSession } = activities<SessionActivities>(
        heartbeat_timeout_s,
        attempts,
        queue,
      );
      const next = await advanceSession(advance);
      if ("result" in next) return next.result;
      if (advance.woken && !next.read_inbox) cursor.woken = true;
      if (next.task_queue && patched("task-queue")) cursor.task_queue = next.task_queue;
      cursor.seq = next.seq;
      cursor.closed = next.unsealed.map((id) => ({ id, clean: false }));
      cursor.answers.splice(0, answers.length);

      for (const child of next.start)
        children.start(child.id, { ...child.input, heartbeat_timeout_s });
      if (next.stop_children) children.cancel();
      const hasInput = (): boolean =>
        cursor.woken === true || children.closed.length + cursor.answers.length > 0;
      if (cursor.woken) continue;
      if (next.wake === "all") await children.joinUnlessWoken();
      else if (next.wake === "any")
        await (next.wait_ms ? condition(hasInput, next.wait_ms) : condition(hasInput));
    }
  }

  const result = await live(false).catch((error: unknown) => {
    if (!scope.consideredCancelled) return throwCause(error);
    return CancellationScope.nonCancellable(() => live(true)).catch(giveUpAsCancelled);
  });
  return conclude(result, scope.consideredCancelled);
}
