import { ApplicationFailure, ApplicationFailureCategory } from "@temporalio/common";
import { forHistory } from "../activities/session/advance.js";
import type { Dependencies } from "../activities/session/session.js";
import type { RecoveryActivities } from "../core/progress.js";
import { emptyResult } from "../core/summary.js";
import { sweep } from "./sweep.js";

/** Temporal keeps no result of a cancelled or terminated workflow, so a parent asks the log. */
export function createRecoveryActivities(deps: Dependencies): RecoveryActivities {
  return {
    async recoverSessionResult(id) {
      await sweep(deps, [id]);
      const state = await deps.store.logs.load(id);
      if (state?.ended) return forHistory(state.ended.result, state);
      const fate = await deps.fateOf(id);
      if (!state && !fate.open) return { ...emptyResult(id, "cancelled"), ...fate.closing };
      throw ApplicationFailure.create({
        message: `${id} has yet to record its end.`,
        category: ApplicationFailureCategory.BENIGN,
      });
    },
  };
}
