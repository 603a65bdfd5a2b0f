/** The length of each history that a workflow has had, the latest first. */
export async function historyLengths(p, id) {
  const lengths = [];
  let runId: string | undefined;
  do {
    const { events } = await p.temporal.workflow.getHandle(id, runId).fetchHistory();
    lengths.push(events.length);
    runId = events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  } while (runId);
  return lengths;
}
