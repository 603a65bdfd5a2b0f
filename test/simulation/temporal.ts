// A stand-in for Temporal's server: it starts workflows, passes signals and cancels, and retries activities.
import { WorkflowFailedError } from "@temporalio/client";
import {
  ActivityFailure,
  CancelledFailure,
  ChildWorkflowFailure,
  TerminatedFailure,
} from "@temporalio/common";
import { describeWorkflow } from "../../infra/temporal/describe.js";
import { CancellationScope, ContinueAsNew, running, workflows } from "./workflow-api.js";

/** The time for one message between a worker and the server. */
const HOP_MS = 5;
const HEARTBEAT_TIMEOUT_MS = 30_000;
const CANCEL_ARRIVES_MS = 2000;
const copy = (value) => (value === undefined ? value : JSON.parse(JSON.stringify(value)));

/** One workflow, through all its continuations. */
class Execution {
  scope = new CancellationScope(null);
  conditions = new Set();
  closed: { name: string; at: number } | undefined;
  #handlers = new Map();
  #signals = [];
  #onClose = new Set();

  constructor(
    readonly temporal,
    readonly type,
    workflowId,
    parent,
  ) {
    this.info = { workflowId, parent };
    this.result = new Promise((resolve) => this.#onClose.add(resolve));
  }

  run(args) {
    const { runId: continuedFromExecutionRunId } = this.info;
    const runId = `run-${++this.temporal.counts.runs}`;
    this.info = {
      firstExecutionRunId: runId,
      ...this.info,
      runId,
      continuedFromExecutionRunId,
      historyLength: 0,
      historySize: 0,
    };
    this.#handlers.clear();
    const context = { execution: this, scope: this.scope };
    running.run(context, workflows[this.type], ...copy(args)).then(
      (value) => this.close("COMPLETED", { value: copy(value) }),
      (error) => {
        if (error instanceof ContinueAsNew) return this.run(error.args);
        if (!error.name?.endsWith("Failure")) this.temporal.crashes.push(error);
        this.close(error instanceof CancelledFailure ? "CANCELLED" : "FAILED", { error });
      },
    );
  }

  close(name, outcome) {
    if (this.closed) return;
    this.closed = { name, at: this.temporal.clock.now() };
    for (const listener of this.#onClose) listener(outcome);
  }

  wake() {
    this.temporal.woken.add(this);
  }

  #record(events) {
    this.info.historyLength += events;
    this.temporal.counts.events += events;
  }

  #soon(act) {
    return this.temporal.clock.after(HOP_MS, act);
  }

  setTimer(ms, act) {
    this.#record(5);
    return this.temporal.clock.after(ms, act);
  }

  setHandler(name, handler) {
    this.#handlers.set(name, (value) =>
      running.run({ execution: this, scope: this.scope }, handler, value),
    );
    for (const [signal, value] of this.#signals.splice(0)) this.signal(signal, value);
  }

  signal(name, value) {
    const handler = this.#handlers.get(name);
    if (!handler) return void this.#signals.push([name, value]);
    this.#record(4);
    handler(copy(value));
    this.wake();
  }

  cancelOther(id, resolve) {
    this.#record(5);
    this.#soon(() => resolve(this.temporal.cancel(id)));
    return () => {};
  }

  startChild(type, { workflowId, args }, onStarted, resolve, reject) {
    this.#record(9);
    const { runId, workflowId: parentId } = this.info;
    const fail = (cause) => reject(new ChildWorkflowFailure("", { workflowId }, type, "", cause));
    const child = this.temporal.start(type, workflowId, args[0], { workflowId: parentId, runId });
    let started = false;
    this.#soon(() => {
      if (!child) return fail(new Error(`${workflowId} is already running`));
      started = true;
      if (!this.closed) onStarted();
    });
    const cancel = () => this.#soon(() => child?.scope.cancel());
    this.#onClose.add(cancel);
    child?.result.then(({ value, error }) => {
      this.#onClose.delete(cancel);
      this.#soon(() => (error ? fail(error) : resolve(value)));
    });
    return () => {
      // As on the real server, a cancel through the child's scope reaches only its first run.
      if (started && !child.info.continuedFromExecutionRunId) cancel();
      this.temporal.clock.after(CANCEL_ARRIVES_MS, () => {
        if (child && !child.closed && !child.scope.consideredCancelled)
          this.temporal.missedCancels.push(workflowId);
      });
    };
  }

  runActivity(name, input, retry, resolve, reject) {
    this.#record(6);
    const { clock, pickWorker } = this.temporal;
    const { workflowId, runId } = this.info;
    const sent = copy(input);
    let [cancelled, current] = [false, new AbortController()];
    const cancel = () => {
      cancelled = true;
      // A worker hears of a cancel in the reply to its next heartbeat.
      clock.after(500, () => current.abort());
    };
    this.#onClose.add(cancel);
    const attempts = async () => {
      for (let attempt = 1; ; attempt++) {
        await clock.sleep(attempt === 1 ? HOP_MS : Math.min(10_000, 50 * 2 ** attempt));
        if (cancelled) throw new CancelledFailure("Cancelled");
        current = new AbortController();
        const info = { workflowExecution: { workflowId, runId }, attempt };
        const outcome = await pickWorker().run(name, copy(sent), info, current.signal);
        if ("value" in outcome) return copy(outcome.value);
        if (outcome.error?.nonRetryable) throw outcome.error;
        if (attempt === retry.maximumAttempts) throw outcome.error;
        if (outcome.lost) await clock.sleep(HEARTBEAT_TIMEOUT_MS);
        current.abort();
      }
    };
    attempts()
      .then(resolve, (cause) => reject(new ActivityFailure("", name, "", "", "", cause)))
      .finally(() => this.#onClose.delete(cancel));
    return cancel;
  }
}

export class Temporal {
  executions = new Map();
  woken = new Set();
  /** Errors that would fail a real workflow task for ever. */
  crashes = [];
  /** Children that ran on after their parent cancelled them. */
  missedCancels = [];
  counts = { runs: 0, events: 0 };

  constructor(
    readonly clock,
    readonly pickWorker,
  ) {
    clock.onIdle.push(() => this.#checkConditions());
  }

  #checkConditions() {
    if (this.crashes.length > 0) throw this.crashes[0];
    const waiting = [...this.woken].flatMap(({ closed, conditions }) =>
      closed ? [] : [...conditions],
    );
    this.woken.clear();
    const met = waiting.filter(({ holds }) => holds());
    for (const { resolve } of met) resolve();
    return met.length > 0;
  }

  open(id) {
    const execution = this.executions.get(id);
    return execution && !execution.closed ? execution : undefined;
  }

  /** Returns nothing if a workflow with this id is open. */
  start(type, id, input, parent?) {
    if (this.open(id)) return undefined;
    const execution = new Execution(this, type, id, parent);
    this.executions.set(id, execution);
    this.clock.after(HOP_MS, () => execution.closed || execution.run([input]));
    return execution;
  }

  /** Returns whether the workflow was open. */
  signal(id, name, value) {
    this.open(id)?.signal(name, value);
    return this.open(id) !== undefined;
  }

  cancel(id) {
    this.open(id)?.scope.cancel();
  }

  terminate(id) {
    this.open(id)?.close("TERMINATED", { error: new TerminatedFailure("Terminated") });
  }

  describeWorkflow(id) {
    const { closed, result } = this.executions.get(id) ?? { closed: { name: "FAILED", at: 0 } };
    const found = {
      status: { name: closed?.name ?? "RUNNING" },
      closeTime: new Date(closed?.at ?? 0),
    };
    const handle = {
      describe: () => found,
      async result() {
        throw new WorkflowFailedError("Failed", (await result)?.error);
      },
    };
    return describeWorkflow({ workflow: { getHandle: () => handle } }, id);
  }
}
