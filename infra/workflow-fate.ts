import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import { messageOf, Outage } from "../core/errors.js";
import type { WorkflowFate } from "./store/seal.js";

type Closing = Extract<WorkflowFate, { open: false }>["closing"];

/** How to record a session whose workflow closed this way without recording anything. */
const CLOSINGS: Record<string, Closing> = {
  CANCELLED: { status: "cancelled" },
  TERMINATED: { status: "cancelled" },
  TIMED_OUT: { status: "error_max_wall_clock" },
};

function lost(how: string): Closing {
  const message = `Its workflow ${how} before recording an end. Restart the tree to go on from its log.`;
  return { status: "failed", failure: { class: "internal", message } };
}

export async function fateOf(client: Client, workflowId: string): Promise<WorkflowFate> {
  try {
    const { status, closeTime } = await client.workflow.getHandle(workflowId).describe();
    if (status.name === "RUNNING" || status.name === "CONTINUED_AS_NEW") return { open: true };
    const closing = CLOSINGS[status.name] ?? lost("closed");
    return { open: false, closedAt: closeTime?.getTime() ?? 0, closing };
  } catch (cause) {
    if (cause instanceof WorkflowNotFoundError)
      return { open: false, closedAt: 0, closing: lost("was lost") };
    throw new Outage(`Cannot reach Temporal: ${messageOf(cause)}`, { cause });
  }
}
