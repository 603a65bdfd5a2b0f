export type { Row } from "../core/batch/request.js";
export { CoppiceError, type Failure, type FailureClass } from "../core/errors.js";
export type { Event } from "../core/events.js";
export type { Raise } from "../core/request.js";
export type { RestartPlan } from "../core/restart-plan.js";
export type { Header, Result, Status } from "../core/result.js";
export {
  type ContextHook,
  defineTool,
  runSessions,
  type SpawnOutcome,
  type SpawnSpec,
  type ToolContext,
} from "../core/tool.js";
export type { Answer, Approval } from "./approvals.js";
export type { RowResult } from "./batch/rows.js";
export { type ConnectOptions, connect } from "./connect.js";
export type { BatchRequest, Coppice, ListFilter, RunRequest } from "./coppice.js";
export type { Handle } from "./handle.js";
