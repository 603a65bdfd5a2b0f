// The interceptors of Coppice's own workflow bundle.

import { type WorkflowInterceptors, workflowInfo } from "@temporalio/workflow";
import { SESSION_WORKFLOW } from "../../core/schema/protocol.js";

/**
 * After a workflow's first task, Temporal writes its visibility record again, only to add the
 * worker's build id. A session that starts with that value is spared the write, one of its three.
 */
export function interceptors(): WorkflowInterceptors {
  // A server that refuses the attribute fails the task. A session is never started by its parent's
  // first task, so the retry replays, and leaves it out. Replay does not compare search attributes.
  if (workflowInfo().unsafe.isReplaying) return {};
  return {
    outbound: [
      {
        startChildWorkflowExecution(input, next) {
          const { currentBuildId, currentDeploymentVersion } = workflowInfo();
          // A versioned worker's record is written again anyway, with more than this.
          const isUnversioned = currentBuildId && !currentDeploymentVersion?.deploymentName;
          if (!isUnversioned || input.workflowType !== SESSION_WORKFLOW) return next(input);
          const searchAttributes = { BuildIds: ["unversioned", `unversioned:${currentBuildId}`] };
          return next({ ...input, options: { ...input.options, searchAttributes } });
        },
      },
    ],
  };
}
