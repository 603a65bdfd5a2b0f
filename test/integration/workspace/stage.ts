import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { tool } from "../../support/agents.js";
import { startGitServer, TOKEN, tempFolder } from "../../support/git-server.js";
import { calls, project, unique } from "../../support/harness.js";

const TOOLS = ["read_file", "write_file", "edit_file", "glob", "bash"];

/** This test's root. All tests share one Temporal namespace. */
export let R = unique("git");

export const LINES = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";
export const bash = (command) => calls(tool("bash", { command }));
export const read = (path) => calls(tool("read_file", { path }));
export const write = (path, content) => calls(tool("write_file", { path, content }));
export const edit = (path, old_string, new_string) =>
  calls(tool("edit_file", { path, old_string, new_string }));
export const isolated = (prompt) => tool("spawn_agent", { profile: "isolated", prompt });
export const merge = (n, markers?) =>
  calls(tool("merge_agent", { session_id: `${R}.${n}`, markers }));

const below = (folder) =>
  existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];

/** A project whose root `R` works on the loopback server's repository. `noGit` hides the program. */
export async function stage({ repo = { "a.txt": LINES }, config = {}, noGit, ...options }) {
  // Not `beforeEach`, which would serve only the first file that imports this one.
  onTestFinished(() => {
    R = unique("git");
  });
  const remote = await startGitServer(repo);
  const home = tempFolder();
  const p = await project({
    ...options,
    env: { COPPICE_HOME: home, GIT_TOKEN: TOKEN, ...(noGit && { PATH: home }), ...options.env },
    config: {
      ...config,
      git: { allow: [`${remote.address}/*`], token_env: "GIT_TOKEN", ...config.git },
      profiles: {
        default: {
          tools: [...TOOLS, "spawn_agent", "merge_agent", "read_artifact"],
          context: ["project_instructions"],
          permission_mode: "execute",
        },
        isolated: { tools: TOOLS, isolation: "worktree" },
        sharing: { tools: TOOLS },
        ...config.profiles,
      },
    },
  });
  const checkouts = join(home, "checkouts");
  const start = (request = {}) =>
    p.start({ id: R, prompt: "root", workspace: { git: remote.url }, ...request });
  return {
    ...p,
    remote,
    start,
    run: async (request = {}) => (await start(request)).result(),
    diff: (id = R) => p.coppice.handle(id).diff(),
    results: async (id = R) => (await p.events(id, "tool_result")).map(({ text }) => text),
    deleteCheckouts: () => rmSync(checkouts, { recursive: true, force: true, maxRetries: 5 }),
    listCheckouts: () =>
      below(checkouts)
        .flatMap(below)
        .flatMap(below)
        .filter((path) => /copy-\w+$/.test(path)),
  };
}
