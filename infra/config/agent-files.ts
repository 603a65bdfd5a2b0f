import { readdirSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { type Config, Name, Profile } from "../../core/config.js";
import { messageOf } from "../../core/errors.js";
import { INLINE, type PermissionMode } from "../../core/policy.js";
import { mapTools } from "./agent-tools.js";
import { readFrontMatter } from "./front-matter.js";
import { suggest } from "./nearest.js";
import type { Sources } from "./sources.js";

type Warn = (text: string) => void;

const USED = "name description tools disallowedTools model maxTurns permissionMode".split(" ");
const UNUSED = "color skills hooks mcpServers memory background effort isolation".split(" ");
const MODES = new Map<string, PermissionMode>([
  ["plan", "explore"],
  ["dontAsk", "explore"],
  ["default", "ask"],
  ["bypassPermissions", "execute"],
]);

/** So that `disallowed_tools` or `Tools` still binds, where ignoring it could grant more. */
function canonical(fields: Record<string, unknown>, warn: Warn): Record<string, unknown> {
  const fold = (key: string): string => key.replace(/[\s_-]/g, "").toLowerCase();
  const known: Record<string, unknown> = {};
  const ignored: string[] = [];
  for (const [given, value] of Object.entries(fields)) {
    const key = USED.find((name) => fold(name) === fold(given));
    if (!key) ignored.push(given);
    else if (key in known) throw new Error(`"${key}" is given twice`);
    else known[key] = value === "" ? undefined : (value ?? undefined);
  }
  if (ignored.length > 0) warn(`ignored keys: ${ignored.join(", ")}`);
  return known;
}

/** Only an alias, which the config prices: any other model could make a whole tree unrunnable. */
function mapModel(value: unknown, models: Config["models"], warn: Warn): string | undefined {
  const model = String(value ?? "inherit");
  if (model.toLowerCase() === "inherit") return undefined;
  const alias = [model, model.toLowerCase()].find((name) => Object.hasOwn(models, name));
  if (!alias) warn(`model "${model}" is not an alias under models, so it uses its parent's model`);
  return alias;
}

function mapMode(value: unknown, warn: Warn): PermissionMode | undefined {
  if (value === undefined) return undefined;
  const given = String(value);
  if (given === "acceptEdits" || given === "auto") {
    warn(`permissionMode ${given} has no equivalent, so it takes its parent's mode`);
    return undefined;
  }
  const mode = MODES.get(given);
  if (mode) return mode;
  throw new Error(`unknown permissionMode "${given}". ${suggest(given, [...MODES.keys()])}`);
}

function readAgent(file: string, text: string, config: Config, warn: Warn): [string, Profile] {
  const { fields: raw, body } = readFrontMatter(text, [...USED, ...UNUSED, "disallowed-tools"]);
  const fields = canonical(raw, warn);
  const given = String(fields.name ?? basename(file, extname(file))).trim();
  const name = given.replace(/\s+/g, "-");
  if (!Name.safeParse(name).success) {
    throw new Error("its name needs up to 64 letters, digits, dots, dashes and underscores");
  }
  // A file that came with a repository must not become the root of every run.
  if (name === INLINE || name === "default") throw new Error(`the name "${name}" is reserved`);
  const turns = Profile.shape.max_turns.safeParse(fields.maxTurns && Number(fields.maxTurns));
  if (!turns.success) throw new Error("maxTurns must be a whole number above zero");
  const profile = Profile.parse({
    description: String(fields.description ?? "").trim(),
    system_prompt: body,
    context: ["project_instructions"],
    model: mapModel(fields.model, config.models, warn),
    permission_mode: mapMode(fields.permissionMode, warn),
    max_turns: turns.data,
    ...mapTools(fields, warn),
  });
  return [name, profile];
}

/** Profiles from Claude Code's agent files. The first of a name wins, and no fault is fatal. */
export function readAgentFiles(
  folders: string[],
  config: Config,
  sources: Sources,
  warnOf: (file: string) => Warn,
): Record<string, Profile> {
  const files = folders.flatMap((folder) => {
    try {
      const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
      return names
        .filter((name) => /\.md$/i.test(name) && !basename(name).startsWith("."))
        .sort()
        .map((name) => join(folder, name));
    } catch (error) {
      warnOf(folder)(`skipped: ${messageOf(error)}`);
      return [];
    }
  });
  const profiles = new Map<string, Profile>();
  for (const file of new Set(files)) {
    try {
      const notes: string[] = [];
      const [name, profile] = readAgent(file, sources.text(file), config, (t) => notes.push(t));
      if (profiles.has(name) || Object.hasOwn(config.profiles, name)) {
        throw new Error(`a profile named "${name}" is already defined`);
      }
      profiles.set(name, profile);
      notes.forEach(warnOf(file));
    } catch (error) {
      warnOf(file)(`skipped: ${messageOf(error)}`);
    }
  }
  return Object.fromEntries(profiles);
}
