import { CoppiceError, messageOf } from "../../core/errors.js";
import { nextStep, type Step } from "../../core/next-step.js";
import { describeOutcome } from "../../core/notices.js";
import type { Wait } from "../../core/progress.js";
import { outcomeOf } from "../../core/spawn.js";
import { type Child, childrenIn, pendingApprovals } from "../../core/state.js";
import { resultOf } from "../../core/summary.js";
import { headOf } from "../../core/transcript.js";
import { fitted, limitAmong } from "./artifacts.js";
import { ask } from "./ask.js";
import { callModel } from "./call-model.js";
import { loadContext } from "./context.js";
import { checkAnswer, outputOf } from "./output.js";
import { runSpawningTools } from "./run-spawns.js";
import { runTools } from "./run-tools.js";
import { isInfrastructure, type Session } from "./session.js";

/** Takes steps until the session ends or the workflow is needed. It knows the log up to `knownSeq`. */
export async function takeTurns(session: Session, knownSeq: number): Promise<Wait> {
  const { deps, log, signal } = session;
  const { state } = log;
  const sliceEnd = Date.now() + deps.sliceMs();
  let worked = false;

  const workflowIsNeeded = (step: Step): boolean => {
    const running = childrenIn(state, "running");
    return (
      deps.draining.aborted ||
      running.some((child) => (child.start?.seq ?? 0) >= knownSeq) ||
      pendingApprovals(state).some((request) => request.seq >= knownSeq) ||
      (worked && Date.now() >= sliceEnd) ||
      // Only the workflow knows whether a background child has answered.
      (worked && step.do === "call_model" && running.length > 0)
    );
  };

  while (!state.ended) {
    const step = nextStep(state, Date.now());
    if (step.do === "wait") return step;
    const slow = step.do === "call_model" || step.do === "run_tools";
    const interrupted = signal.aborted && step.do !== "record" && step.do !== "end";
    if (interrupted || (slow && workflowIsNeeded(step))) break;
    await perform(session, step).catch((error: unknown) => failOn(session, error));
    worked ||= slow;
  }
  return { wake: "now" };
}

async function perform(session: Session, step: Exclude<Step, { do: "wait" }>): Promise<void> {
  const { log } = session;
  switch (step.do) {
    case "record":
      return log.append(step.events);
    case "load_context":
      return loadContext(session);
    case "call_model":
      return callModel(session, step.call, step.until);
    case "ask":
      return ask(session, step.calls);
    case "run_tools":
      return runTools(session, step.calls);
    case "run_spawning_tools":
      return runSpawningTools(session, step.calls);
    case "deliver":
      return deliver(session, step.children);
    case "check_answer":
      return log.append([await checkAnswer(log.state)]);
    case "end":
      return end(session);
  }
}

async function deliver(session: Session, children: Child[]): Promise<void> {
  for (const child of children) {
    const whole = `Your background child ${child.id} has returned.\n${describeOutcome(outcomeOf(child))}`;
    const text = await fitted(
      session,
      `Answer of ${child.id}`,
      whole,
      limitAmong(session, children.length),
    );
    session.log.append([{ type: "note", kind: "child_answer", child_id: child.id, text }]);
  }
}

async function end({ log }: Session): Promise<void> {
  const result = resultOf(log.state);
  const answered = result.status === "completed" || (!result.failure && log.state.lastWord);
  const { output } = answered ? await outputOf(log.state) : {};
  log.append([
    {
      type: "ended",
      run: log.state.run,
      result: { ...result, ...(output !== undefined && { output }) },
    },
  ]);
}

/** A fault in a hook, a server or Coppice itself would only recur, so it ends the session. */
function failOn({ deps, log }: Session, error: unknown): void {
  if (isInfrastructure(error) || log.state.reservation || log.state.closing?.failure) throw error;
  const kind = error instanceof CoppiceError ? "invalid_request" : "internal";
  const message = headOf(deps.redact(messageOf(error)), 2000);
  log.append([{ type: "closing", status: "failed", failure: { class: kind, message } }]);
}
