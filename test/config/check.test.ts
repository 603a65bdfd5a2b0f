import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { expect, test, vi } from "vitest";
import { register as check } from "../../client/cli/commands/check.js";
import { register as init } from "../../client/cli/commands/init.js";
import { wantsSessions } from "../../core/tool.js";
import { project, toolboxIn } from "./project.js";

async function run(dir: string, ...args: string[]) {
  const program = new Command().option("--config <path>").option("--output <format>");
  check(program);
  init(program);
  const out = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const err = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  try {
    await program.parseAsync([...args, "--config", join(dir, "coppice.yaml")], { from: "user" });
    return out.mock.calls.map(([text]) => text).join("");
  } finally {
    out.mockRestore();
    err.mockRestore();
  }
}

test("init writes a valid config once, and has git ignore the local data", async () => {
  const dir = project({ ".gitignore": "dist" });
  await run(dir, "init");
  await expect(run(dir, "init")).rejects.toThrow("already exists");
  expect(readFileSync(join(dir, ".gitignore"), "utf8")).toBe("dist\n.coppice/\n");
  expect(await run(dir, "check")).toMatch(/is valid.*fixer.*ask +edit_file, write_file/s);
});

test("check explains a chain by the rule that binds it", async () => {
  const dir = project({
    "coppice.yaml": `policy: [{ agent: default, tool: bash, decision: deny }]
profiles: { fixer: { tools: [bash, write_file], permission_mode: execute } }`,
  });
  const text = await run(dir, "check", "default", "fixer");
  expect(text).toMatch(/deny +bash +policy rule 1, for default/);
  expect(text).toMatch(/ask +write_file +default is in ask mode/);
  await expect(run(dir, "check", "fixer", "reader")).rejects.toThrow("no tool that spawns");
});

test.each([
  ["profiles: { a: { model: openai/unheard-of } }", /:1: profiles.a.model: No price/],
  ["profiles: { a: { tools: [read_fil] } }", /Did you mean "read_file"/],
  ["profiles: { a: { context: [project] } }", /"project_instructions"/],
  ["policy: [{ tool: Bash, decision: deny }]", /Did you mean "bash"/],
])("check refuses %s", async (text, message) => {
  await expect(run(project({ "coppice.yaml": text }), "check")).rejects.toThrow(message);
});

const plugin = (name: string) => `import { defineTool, runSessions } from "coppice";
import { z } from "zod";
export default [defineTool({ name: "${name}", description: "d", category: "subagent",
  input: z.object({ prompt: z.string() }), run: (input) => runSessions([input]) })];
export const hook = { name: "today", load: () => "Friday" };`;

test.each(["p.ts", "p.mjs"])("%s loads without node_modules", async (file) => {
  const dir = project({ "coppice.yaml": `plugins: [${file}]`, [file]: plugin("fan") });
  const toolbox = await toolboxIn(dir);
  expect(wantsSessions(await toolbox.call("fan", { prompt: "go" }))).toBe(true);
  expect(toolbox.spawningTools).toContain("fan");
  expect(toolbox.hook("today")?.name).toBe("today");
});

test.each([
  ["spawn_agent", "already a tool"],
  ["grep", "already a tool"],
  ["my tool", "up to 64 letters"],
])("a plugin's tool cannot be named %s", async (name, message) => {
  const dir = project({ "coppice.yaml": "plugins: [p.ts]", "p.ts": plugin(name) });
  await expect(toolboxIn(dir)).rejects.toThrow(message);
});
