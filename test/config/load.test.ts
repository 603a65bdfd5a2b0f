// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own variable syntax
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { READ_ONLY_TOOLS } from "../../core/tool.js";
import { loadConfig } from "../../infra/config/load.js";
import { expandVariables } from "../../infra/config/variables.js";
import { load, project } from "./project.js";

test("built-in profiles serve until the config has a default of its own", async () => {
  expect(Object.keys((await load({})).config.profiles)).toEqual(["default", "reader", "plain"]);
  const { config } = await load({ "coppice.yaml": "\ufeffpolicy:\r\nprofiles:\r\n  default:\r\n" });
  expect(Object.keys(config.profiles)).toEqual(["plain", "default"]);
});

test("faults in keys and between keys come at once, each with its line", async () => {
  const text = "profiles:\n  a:\n    max_trns: 3\n    spawns:\n      - reder\n  inline: {}\n";
  await expect(load({ "coppice.yaml": text })).rejects.toThrow(
    /yaml:3: profiles.a.max_trns: .*"max_turns".*\n.*:5: .*"reader".*\n.*:6: profiles.inline/,
  );
});

test.each([
  ["providers: { x: {} }", "give it a type"],
  ["providers: { x: { type: openai-compatible } }", "give it a base_url"],
  ["budget: { max_cost_usd: 1 }\nprofiles: { a: { max_cost_usd: 2 } }", "above budget"],
  ["budget: { max_cost_usd: $5 }", "a plain number"],
  ["profiles: { a: { output_schema: { type: objet } } }", "not a valid JSON Schema"],
  ["profiles: { a: { model: antropic/x } }", 'Did you mean "anthropic"'],
  ["policy:\n  - tool:\n    decision: allow", ":2: policy[0].tool"],
  ["policy: [{ agent: reder, decision: deny }]", 'Did you mean "reader"'],
  ["policy:\n  - tool: *_file\n    decision: deny", "needs quotes"],
  ["mcp_servers: { a: {} }", "give a command"],
  ["plugins: [./gone.ts]", "no such file"],
  [Buffer.from("\ufeffbudget: {}", "utf16le"), "Save it as UTF-8"],
])("refuses %s", async (text, message) => {
  await expect(load({ "coppice.yaml": text })).rejects.toThrow(message);
});

test("variables stay unexpanded, and an unsupported .mcp.json entry is only a warning", async () => {
  const good = { url: "${URL:-http://127.0.0.1:1}", headers: { a: "${TOKEN}" } };
  const { config, warnings, env_names } = await load({
    "coppice.yaml": "notify:\n  url: ${HOOK}",
    ".mcp.json": JSON.stringify({ mcpServers: { good, old: { type: "sse", url: "x" } } }),
  });
  expect(config.mcp_servers).toEqual({ good });
  expect(env_names).toEqual(["HOOK", "TOKEN", "URL"]);
  expect(warnings).toEqual([expect.stringContaining("sse transport is not supported")]);
  expect(expandVariables("${A}${B:-b}", { A: "a" })).toBe("ab");
  expect(() => expandVariables("${A}", {})).toThrow("A is not set");
});

test("a file that a plugin imports is protected and fingerprinted", async () => {
  const cwd = project({ "coppice.yaml": "plugins: [p.ts]", "p.ts": 'import "./q.js"', "q.ts": "" });
  const before = await loadConfig({ cwd });
  expect(before.protected_paths).toContain(join(cwd, "q.ts"));
  expect((await loadConfig({ cwd })).fingerprint).toBe(before.fingerprint);
  writeFileSync(join(cwd, "q.ts"), "1");
  expect((await loadConfig({ cwd })).fingerprint).not.toBe(before.fingerprint);
});

async function agent(header: string) {
  const loaded = await load({
    "coppice.yaml": "models: { haiku: { id: anthropic/claude-haiku-4-5 } }",
    ".claude/agents/a.md": `---\n${header}\n---\nReview.\n`,
  });
  return { profile: loaded.config.profiles.a, warnings: loaded.warnings.join("\n") };
}

test("an agent file loads although its description is not YAML", async () => {
  const description = 'Use when: asked.\nuser: "hi"\nassistant: "ok" then';
  const { profile } = await agent(
    `description: ${description}\nmodel: haiku\nmaxTurns: 7\npermissionMode: plan`,
  );
  expect(profile).toMatchObject({ description, model: "haiku", max_turns: 7 });
  expect(profile).toMatchObject({ permission_mode: "explore", tools: READ_ONLY_TOOLS });
  expect(profile?.system_prompt).toBe("Review.");
});

test("an agent file's tools are mapped, and narrowed where they cannot be matched", async () => {
  const { profile, warnings } = await agent(
    "tools: Read, Write, Bash(git diff:*), WebSearch, mcp__db\n" +
      "disallowedTools: [Write, mcp__db__drop]\nmodel: opus",
  );
  expect(profile?.tools).toEqual(["read_file", "shell_safe", "read_artifact"]);
  expect(profile?.model).toBeUndefined();
  expect(warnings).toMatch(/opus.*Bash\(git diff.*WebSearch.*mcp__db__\*/s);
});

test.each(["name: default", "maxTurns: many", "permissionMode: plna"])(
  "an agent file with %s is skipped with a warning",
  async (header) => {
    expect(await agent(header)).toEqual({ warnings: expect.stringContaining("skipped") });
  },
);
