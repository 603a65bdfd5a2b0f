// The part of @temporalio/workflow that Coppice's workflows use, over the simulation's Temporal.
// The workflows themselves are the real ones. Replay is not simulated: the saved histories cover it.
import { AsyncLocalStorage } from "node:async_hooks";
import * as common from "@temporalio/common";
import { createJiti } from "jiti";

/** `{execution, scope}` for the workflow code that is running. */
export const running = new AsyncLocalStorage();

export class CancellationScope {
  consideredCancelled = false;
  #listeners = new Set();
  cancelRequested = new Promise((_, reject) => this.#listeners.add(reject));

  constructor(parent = running.getStore()?.scope) {
    this.cancelRequested.catch(() => {});
    parent?.onCancel(() => this.cancel());
  }

  static current() {
    return running.getStore().scope;
  }

  static nonCancellable(work) {
    return new CancellationScope(null).run(work);
  }

  run(work) {
    return running.run({ ...running.getStore(), scope: this }, async () => work());
  }

  onCancel(listener) {
    if (this.consideredCancelled) listener();
    else this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  cancel() {
    if (this.consideredCancelled) return;
    this.consideredCancelled = true;
    for (const listener of this.#listeners) listener();
  }
}

export class ContinueAsNew {
  constructor(readonly args) {}
}

/** Something that a workflow waits for. `begin` returns what a cancel does to it. */
function command(begin) {
  const { execution, scope } = running.getStore();
  if (scope.consideredCancelled) return Promise.reject(new common.CancelledFailure("Cancelled"));
  return new Promise((resolve, reject) => {
    const deliver = (settle) => (value) => {
      stopListening();
      if (execution.closed) return;
      execution.wake();
      settle(value);
    };
    const cancel = running.exit(() => begin(execution, deliver(resolve), deliver(reject)));
    const stopListening = scope.onCancel(cancel);
  });
}

function condition(holds, ms?) {
  return command((execution, resolve, reject) => {
    const finish = (settle, value) => {
      cancelTimer?.();
      execution.conditions.delete(waiting);
      settle(value);
    };
    const waiting = { holds, resolve: () => finish(resolve, true) };
    const cancelTimer = ms && execution.setTimer(ms, () => finish(resolve, false));
    execution.conditions.add(waiting);
    execution.wake();
    return () => finish(reject, new common.CancelledFailure("Cancelled"));
  });
}

function startChild(type, options) {
  return new Promise((resolve, reject) => {
    const started = () => resolve({ workflowId: options.workflowId, result: () => result });
    const result = command((execution, ...settle) =>
      execution.startChild(type, options, started, ...settle),
    );
    result.catch(reject);
  });
}

const api = {
  ...common,
  CancellationScope,
  ChildWorkflowCancellationType: {},
  ParentClosePolicy: {},
  ActivityCancellationType: {},
  condition,
  sleep: (ms) => condition(() => false, common.msToNumber(ms)),
  patched: () => true,
  defineSignal: (name) => name,
  setHandler: (name, handler) => running.getStore().execution.setHandler(name, handler),
  workflowInfo: () => running.getStore().execution.info,
  continueAsNew: (...args) => Promise.reject(new ContinueAsNew(args)),
  startChild,
  getExternalWorkflowHandle: (id) => ({
    cancel: () => command((execution, resolve) => execution.cancelOther(id, resolve)),
  }),
  proxyActivities: ({ retry }) =>
    new Proxy(
      {},
      {
        get: (_, name) => (input) =>
          command((execution, resolve, reject) =>
            execution.runActivity(name, input, retry, resolve, reject),
          ),
      },
    ),
};

export const workflows = createJiti(import.meta.url, {
  virtualModules: { "@temporalio/workflow": api },
  moduleCache: false,
})("../../workflows/index.ts");
