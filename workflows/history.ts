import { workflowInfo } from "@temporalio/workflow";

/** Far below any server's limit, and short enough that a replay is quick. */
const LONG_EVENTS = 500;
/** The server's own limits are 51,200 events and 50 MiB. */
const CRITICAL_EVENTS = 40_000;
const CRITICAL_BYTES = 35 * 1024 * 1024;

/** Time to continue as new, at the next chance. */
export function historyIsLong(): boolean {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  return continueAsNewSuggested || historyLength >= LONG_EVENTS;
}

/** Time to make that chance. */
export function historyIsCritical(): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength >= CRITICAL_EVENTS || historySize >= CRITICAL_BYTES;
}
