// What is no fault of the config, since a worker may have what this machine lacks.
import { findBubblewrap } from "../activities/tools/sandbox.js";
import { messageOf } from "../core/errors.js";
import { matchesAny } from "../core/policy.js";
import type { LoadedConfig } from "../infra/config/load.js";
import { expandVariables } from "../infra/config/variables.js";

export async function* machineWarnings(
  { config, dir }: LoadedConfig,
  env: NodeJS.ProcessEnv,
): AsyncGenerator<string> {
  for (const [name, { api_key_env }] of Object.entries(config.providers)) {
    if (api_key_env && !env[api_key_env]) yield `${api_key_env}, for ${name}, is not set`;
  }
  try {
    expandVariables(config.notify?.url ?? "", env);
  } catch (error) {
    yield `notify.url: ${messageOf(error)}`;
  }
  if (!Object.values(config.profiles).some(({ tools }) => matchesAny(tools, "bash"))) return;
  const sandbox = await findBubblewrap(dir);
  if (!("missing" in sandbox)) return;
  yield config.bash.dangerously_run_without_sandbox
    ? `bash will run with no sandbox here: ${sandbox.missing}`
    : `bash will be refused here: ${sandbox.missing}. Install bubblewrap, or set COPPICE_BWRAP`;
}
