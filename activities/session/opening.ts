import { CoppiceError, parseOrRefuse } from "../../core/errors.js";
import { type Draft, LOG_FORMAT } from "../../core/events.js";
import { RootId } from "../../core/ids.js";
import type { Advance } from "../../core/progress.js";
import { Prompt, ResumeInput, RootInput } from "../../core/request.js";
import { DEFAULT_PROFILE, resumedTerms, rootTerms } from "../../core/root-terms.js";
import type { SessionState } from "../../core/state.js";
import { openingOf } from "../../infra/store/seal.js";
import type { Grants } from "./grants.js";
import { validatorFor } from "./output.js";
import type { Dependencies } from "./session.js";

async function promptOf(
  { store }: Dependencies,
  id: string,
  { prompt, prompt_ref }: Pick<RootInput, "prompt" | "prompt_ref">,
): Promise<string | undefined> {
  if (prompt_ref === undefined) return prompt;
  return parseOrRefuse(Prompt, (await store.blobs.get(id, prompt_ref))?.toString(), "prompt_ref");
}

async function startRoot(deps: Dependencies, id: string, input: unknown): Promise<Draft> {
  parseOrRefuse(RootId, id, "workflow id");
  const parsed = parseOrRefuse(RootInput, input, "request");
  const { prompt: _, prompt_ref: __, heartbeat_timeout_s: ___, batch_id, ...overrides } = parsed;
  const prompt = parseOrRefuse(Prompt, await promptOf(deps, id, parsed), "prompt");
  const terms = rootTerms(overrides, deps.catalog, Date.now());
  const { tools, context, output_schema } = terms.profile;
  if (output_schema) await validatorFor(output_schema);
  // An agent with no tools touches no files, so its caller's folder need not exist on the worker.
  const needsWorkspace = tools.length + context.length > 0;
  const profile = overrides.profile ?? DEFAULT_PROFILE;
  return {
    type: "started",
    format: LOG_FORMAT,
    session_id: id,
    parent_session_id: null,
    batch_id,
    profile,
    agent_name: profile,
    workspace: needsWorkspace
      ? await deps.resolveWorkspace(overrides.workspace)
      : (overrides.workspace ?? ""),
    prompt,
    overrides,
    terms,
  };
}

async function resumeRoot(
  deps: Dependencies,
  id: string,
  input: unknown,
  state?: SessionState,
): Promise<Draft> {
  const raise = parseOrRefuse(ResumeInput, input, "restart");
  if (!state?.ended || state.started.parent_session_id !== null || raise.run !== state.run + 1) {
    throw new CoppiceError(
      "invalid_request",
      `${id} is not a root that has ended run ${raise.run - 1}. Use \`coppice restart\`.`,
    );
  }
  const terms = resumedTerms(state, raise, deps.catalog, Date.now());
  const { workspace } = state.started;
  if (terms.profile.tools.length > 0 && (await deps.resolveWorkspace(workspace)) !== workspace) {
    throw new CoppiceError(
      "invalid_request",
      `The workspace ${workspace} now leads to another folder. Start a new tree.`,
    );
  }
  // Whoever attached to the last run is not known to be watching this one.
  await deps.store.unattend(id);
  return { type: "resumed", run: raise.run, terms, prompt: await promptOf(deps, id, raise) };
}

/** The event that opens a run, from the workflow's input. Throws `invalid_request` for a bad one. */
export async function openRun(
  deps: Dependencies,
  grants: Grants,
  id: string,
  opening: Advance["opening"],
  state: SessionState | undefined,
): Promise<Draft[]> {
  const input = opening?.input;
  if (typeof input !== "object" || input === null) {
    throw new CoppiceError(
      "invalid_request",
      'The input must be an object, such as {"profile": "default", "prompt": "..."}.',
    );
  }
  if ("parent_session_id" in input) {
    return openingOf(deps.store, await grants.verify(id, input, opening?.parent), state);
  }
  return [
    "run" in input ? await resumeRoot(deps, id, input, state) : await startRoot(deps, id, input),
  ];
}
