import { matches } from "../../core/policy.js";
import { READ_ONLY_TOOLS, SESSION_TOOLS } from "../../core/tool.js";

const SPAWNING = ["spawn_agent", "agent_list", "agent_output"];

/** Claude Code's tools, in lower case, and ours for each. */
const EQUIVALENTS = new Map<string, string[]>([
  ...[
    ...READ_ONLY_TOOLS,
    ...Object.keys(SESSION_TOOLS),
    "write_file",
    "edit_file",
    "web_fetch",
  ].map((name): [string, string[]] => [name, [name]]),
  ["read", ["read_file"]],
  ["notebookread", ["read_file"]],
  ["ls", ["glob", "explore"]],
  ["write", ["write_file"]],
  ["edit", ["edit_file"]],
  ["multiedit", ["edit_file"]],
  ["bash", ["bash", "shell_safe"]],
  ["webfetch", ["web_fetch"]],
  ["task", SPAWNING],
  ["agent", SPAWNING],
]);

interface Entry {
  text: string;
  ours: string[];
  /** What stands in brackets, as in `Bash(git diff:*)`. */
  scope: string | undefined;
}

/** A YAML list, or names parted by commas or spaces. */
function entries(value: unknown): Entry[] {
  const items = [value ?? []].flat();
  if (items.some((item) => typeof item !== "string" && item !== null)) {
    throw new Error("tools and disallowedTools must be lists of names");
  }
  const found = items.join(",").matchAll(/([\w*][\w*.-]*)(?:\(([^()]*)\))?/g);
  return [...found].map(([text, name = "", scope]) => {
    const mcp = name.split("__").length === 2 && !name.endsWith("*") ? `${name}__*` : name;
    const ours = name.startsWith("mcp__") ? [mcp] : (EQUIVALENTS.get(name.toLowerCase()) ?? []);
    return { text, ours, scope: scope === "*" ? undefined : scope };
  });
}

/** Maps an agent file's tools to ours. What cannot be matched exactly is narrowed, never widened. */
export function mapTools(
  fields: { tools?: unknown; disallowedTools?: unknown },
  warn: (text: string) => void,
): { tools: string[]; spawns?: string[] } {
  const listed = entries(fields.tools);
  const tools = new Set(listed.length === 0 ? READ_ONLY_TOOLS : []);
  let spawns: string[] | undefined;
  const unknown: string[] = [];
  for (const { text, ours, scope } of listed) {
    let granted = ours;
    if (/^(\*|all)$/i.test(text)) {
      granted = [...READ_ONLY_TOOLS];
      warn(`"${text}" gives only the read-only tools. List any others by name`);
    } else if (ours.length === 0) {
      unknown.push(text);
    } else if (scope !== undefined && ours === SPAWNING) {
      spawns = [...(spawns ?? []), ...(scope.match(/[^\s,]+/g) ?? [])];
    } else if (scope !== undefined) {
      granted = ours.filter((name) => name === "shell_safe");
      warn(`${text} gives ${granted[0] ?? "nothing"}: a tool cannot be limited by its arguments`);
    }
    for (const name of granted) tools.add(name);
  }
  if (unknown.length > 0) warn(`ignored tools with no equivalent: ${unknown.join(", ")}`);
  // Any tool's long result becomes an artifact.
  if (tools.size > 0) tools.add("read_artifact");

  for (const { text, ours } of entries(fields.disallowedTools)) {
    if (ours.length === 0 && text !== "*") warn(`ignored ${text} in disallowedTools: no such tool`);
    for (const banned of text === "*" ? [text] : ours) {
      for (const tool of tools) {
        if (matches(banned, tool)) tools.delete(tool);
        else if (matches(tool, banned) && tools.delete(tool)) {
          warn(`left out ${tool}, which covers the disallowed ${text}. List its tools by name`);
        }
      }
    }
  }
  return { tools: [...tools], ...(spawns && { spawns }) };
}
