import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { keyVariables } from "../activities/models/providers.js";
import type { LoadedConfig } from "../infra/config/load.js";
import { variablesIn } from "../infra/config/variables.js";

const SECRET_NAME =
  /(^|[_-])((API_?)?KEY|TOKEN|SECRET|PASS(WORD|WD)?|CREDENTIALS?|PAT|AUTHORIZATION|COOKIE)$/i;
/** Redacting a shorter value would damage ordinary text. */
const MIN_LENGTH = 8;

/** The values that must not reach a log or a model, longest first. */
export function findSecrets({ config, env_names }: LoadedConfig, env: NodeJS.ProcessEnv): string[] {
  const named = [...env_names, ...keyVariables(config.providers)]
    .filter((name) => !["USER", "LOGNAME", "LANG", "PATH"].includes(name))
    .map((name) => env[name] ?? "");
  const literal = Object.values(config.mcp_servers)
    .flatMap((server) => Object.entries({ ...server.env, ...server.headers }))
    .filter(([, value]) => variablesIn(value).length === 0);
  const spotted = [...Object.entries(env), ...literal].flatMap(([name, value = ""]) =>
    SECRET_NAME.test(name)
      ? [value.replace(/^(Bearer|Basic|token) +/i, "")]
      : (/^[\w+]+:\/\/[^:@/]*:([^@/]+)@/.exec(value)?.[1] ?? []),
  );
  // A path, such as that of ${HOME}, is all through the results of tools and hides nothing.
  const secrets = [...named, ...spotted]
    .map((value) => value.trim())
    .filter((value) => value.length >= MIN_LENGTH && !(isAbsolute(value) && existsSync(value)));
  return [...new Set(secrets)].sort((a, b) => b.length - a.length);
}
