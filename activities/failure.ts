import { ApplicationFailure } from "@temporalio/activity";
import { CoppiceError, messageOf } from "../core/errors.js";
import { isInfrastructure } from "./session/session.js";

/** An error that is neither an outage nor a lost race is tried this often, then fails the workflow. */
const MAX_ATTEMPTS_AT_A_FAULT = 20;

/** What an activity throws, so that Temporal retries only what can pass. */
export function forTemporal(error: unknown, attempt: number): unknown {
  if (isInfrastructure(error)) return error;
  if (error instanceof CoppiceError)
    return ApplicationFailure.nonRetryable(error.message, "invalid_request");
  return attempt < MAX_ATTEMPTS_AT_A_FAULT
    ? error
    : ApplicationFailure.nonRetryable(messageOf(error), "internal");
}
