import {
  CancellationScope,
  ChildWorkflowCancellationType,
  executeChild,
  ParentClosePolicy,
} from "@temporalio/workflow";
import { type Cursor, SESSION_WORKFLOW } from "../core/progress.js";
import type { ChildInput } from "../core/request.js";

/** A session's child workflows. How each one ended is read from its log, not from here. */
export class Children {
  /** Under the workflow's own scope, so a cancel reaches every child. */
  readonly #scope = new CancellationScope();
  readonly #running = new Map<string, Promise<void>>();
  /** Those that have closed since this was last emptied. */
  readonly closed: Cursor["closed"] = [];

  get idle(): boolean {
    return this.#running.size === 0;
  }

  start(id: string, input: ChildInput): void {
    const child = this.#scope.run(() =>
      executeChild(SESSION_WORKFLOW, {
        workflowId: id,
        args: [input],
        // The default terminates children, which then could not record their end.
        parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
        cancellationType: ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED,
      }),
    );
    const close = (clean: boolean) => (): void => {
      this.#running.delete(id);
      this.closed.push({ id, clean });
    };
    this.#running.set(id, child.then(close(true), close(false)));
  }

  /** Never rejects. */
  async join(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  cancel(): void {
    this.#scope.cancel();
  }
}
