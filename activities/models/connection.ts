import type { LanguageModelV3 } from "@ai-sdk/provider";
import { messageOf } from "../../core/errors.js";
import { SetupError } from "./failure.js";
import { AWS_KEYS, type Env, firstSet, type Provider } from "./providers.js";

/** A provider's address and credentials, with its SDK loaded. */
export interface Connection {
  /** Scheme, host and port, for messages. */
  origin: string;
  /** What to strike out of the provider's error messages. */
  secrets: Set<string>;
  model(name: string, fetch: typeof globalThis.fetch): Promise<LanguageModelV3>;
}

/** The SDKs fall back on `process.env` for whatever is left out, so everything is passed. */
export async function connect(provider: Provider, env: Env): Promise<Connection> {
  const key = keyOf(provider, env);
  const secrets = new Set(key ? [key] : []);
  const baseURL = baseUrlOf(provider, env);
  if (!/^https?:\/\//.test(baseURL) || !URL.canParse(baseURL)) {
    throw new SetupError(
      "invalid_request",
      `The address of ${provider.name} in the environment is not a URL that starts with ` +
        `http(s)://. Correct it, or set providers.${provider.name}.base_url.`,
    );
  }
  const settings = { baseURL, apiKey: key ?? "" };
  const using = (model: Connection["model"]) => ({
    origin: new URL(baseURL).origin,
    secrets,
    model,
  });
  switch (provider.type) {
    case "anthropic": {
      const { createAnthropic } = await import("@ai-sdk/anthropic");
      return using(async (name, fetch) => createAnthropic({ ...settings, fetch })(name));
    }
    case "openai": {
      const { createOpenAI } = await import("@ai-sdk/openai");
      return using(async (name, fetch) => createOpenAI({ ...settings, fetch }).responses(name));
    }
    case "google": {
      const { createGoogleGenerativeAI } = await import("@ai-sdk/google");
      return using(async (name, fetch) => createGoogleGenerativeAI({ ...settings, fetch })(name));
    }
    case "openai-compatible": {
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
      return using(async (name, fetch) =>
        createOpenAICompatible({ ...settings, fetch, name: "compatible", includeUsage: true })(
          name,
        ),
      );
    }
    case "bedrock": {
      const { createAmazonBedrock } = await import("@ai-sdk/amazon-bedrock");
      const credentials = key ? undefined : await awsCredentials(env, secrets);
      const region = credentials && regionOf(provider, env);
      return using(async (name, fetch) =>
        createAmazonBedrock({ ...settings, ...(await credentials?.()), region, fetch })(name),
      );
    }
  }
}

function keyOf({ name, type, key_variables, api_key_env }: Provider, env: Env): string | undefined {
  const key = firstSet(env, key_variables);
  const optional = key_variables.length === 0 || (type === "bedrock" && !api_key_env);
  const variables = key_variables.join(" or ");
  if (!key && !optional) {
    throw new SetupError("auth", `No key for ${name}. Set ${variables} where the worker runs.`);
  }
  if (key && /[^!-~]/.test(key)) {
    throw new SetupError(
      "auth",
      `The key in ${variables} holds a space or a character that no key has. Copy it again.`,
    );
  }
  return key;
}

/** The vendors' own SDKs take some addresses without the version that the AI SDK needs. */
function baseUrlOf(provider: Provider, env: Env): string {
  const stated = (...variables: string[]) =>
    (provider.base_url ?? firstSet(env, variables))?.replace(/\/+$/, "");
  const versioned = (url: string, version: string) =>
    /\/v\d\w*$/.test(url) ? url : `${url}/${version}`;
  switch (provider.type) {
    case "anthropic":
      return versioned(stated("ANTHROPIC_BASE_URL") ?? "https://api.anthropic.com", "v1");
    case "google":
      return versioned(
        stated("GOOGLE_GEMINI_BASE_URL", "GOOGLE_BASE_URL") ??
          "https://generativelanguage.googleapis.com",
        "v1beta",
      );
    case "openai":
      return stated("OPENAI_BASE_URL") ?? "https://api.openai.com/v1";
    case "bedrock":
      return (
        stated("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "BEDROCK_BASE_URL") ??
        `https://bedrock-runtime.${regionOf(provider, env)}.amazonaws.com`
      );
    case "openai-compatible":
      return stated() ?? "";
  }
}

function regionOf({ name, region }: Provider, env: Env): string {
  const found = region ?? firstSet(env, ["AWS_REGION", "AWS_DEFAULT_REGION"]);
  if (found && /^[a-z\d-]+$/.test(found)) return found;
  throw new SetupError(
    "invalid_request",
    `Bedrock needs a region such as us-east-1. Set AWS_REGION or providers.${name}.region.`,
  );
}

interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

async function awsCredentials(
  env: Env,
  secrets: Set<string>,
): Promise<() => Promise<AwsCredentials>> {
  const [accessKeyId, secretAccessKey, sessionToken] = AWS_KEYS.map((key) => firstSet(env, [key]));
  const source: () => Promise<AwsCredentials> =
    accessKeyId && secretAccessKey
      ? async () => ({ accessKeyId, secretAccessKey, sessionToken })
      : (await import("@aws-sdk/credential-provider-node")).defaultProvider({
          profile: env.AWS_PROFILE,
          filepath: env.AWS_SHARED_CREDENTIALS_FILE,
          configFilepath: env.AWS_CONFIG_FILE,
        });
  return async () => {
    const found = await source().catch((error: unknown) => {
      throw new SetupError(
        "auth",
        `No credentials for Bedrock (${messageOf(error)}). Set AWS_BEARER_TOKEN_BEDROCK, ` +
          "AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY, or AWS_PROFILE where the worker runs.",
      );
    });
    // AWS quotes the signed headers, session token included, when it rejects a signature.
    for (const secret of [found.accessKeyId, found.secretAccessKey, found.sessionToken]) {
      if (secret) secrets.add(secret);
    }
    return found;
  };
}
