import { onTestFinished } from "vitest";
import { Tokens } from "../../../client/library/tokens.js";
import { startServer } from "../../../client/web/server/server.js";
import { loadConfig } from "../../../infra/config/load.js";
import { createNamespace, project } from "../../support/harness.js";

/** A project from the harness with the teams `search` and `ads`, and the API in front of it. */
export async function served(options) {
  const teams = { search: {}, ads: {}, ...options.config?.teams };
  const env = { TEMPORAL_NAMESPACE: await createNamespace(), ...options.env };
  const p = await project({ ...options, env, config: { ...options.config, teams } });
  const { config } = await loadConfig({ cwd: p.dir });
  const startCopy = async (port = 0) => {
    const server = await startServer({ coppice: p.coppice, config, port });
    (options.onEnd ?? onTestFinished)(server.close);
    return server;
  };
  const { url } = await startCopy();
  const tokens = new Tokens(p.coppice);

  /** A function that sends `"POST /v1/runs"` and the like with this token. */
  function bearing(token, base = url) {
    const open = (route, body?, { headers, ...init } = {}) => {
      const [method, path] = route.split(" ");
      const isRaw = typeof body === "string" || body instanceof Uint8Array;
      return fetch(base + path, {
        method,
        headers: { authorization: `Bearer ${token}`, ...headers },
        body: isRaw ? body : JSON.stringify(body),
        ...init,
      });
    };
    const send = async (...request) => {
      const response = await open(...request);
      const text = await response.text();
      const isJson = response.headers.get("content-type")?.startsWith("application/json");
      return {
        status: response.status,
        headers: response.headers,
        text,
        body: isJson && JSON.parse(text),
      };
    };
    return Object.assign(send, { open, token });
  }

  async function as(team, role = team ? "member" : "admin", more = {}) {
    const { token, token_id } = await tokens.create({ team, role, expires_at: null, ...more });
    return Object.assign(bearing(token), { token_id });
  }
  return { ...p, url, tokens, startCopy, bearing, as };
}
