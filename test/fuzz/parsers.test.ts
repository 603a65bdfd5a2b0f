import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { InvalidArgumentError } from "commander";
import fc from "fast-check";
import { HonoRequest } from "hono/request";
import { expect } from "vitest";
import writeWorkbook from "write-excel-file/node";
import { readBody } from "../../client/api/input.js";
import { ROUTES } from "../../client/api/routes/index.js";
import { readRows } from "../../client/cli/batch/read-rows.js";
import { dollars, moment, seconds } from "../../client/cli/input/flags.js";
import { Config, Profile } from "../../core/schema/config.js";
import { CoppiceError } from "../../core/schema/errors.js";
import { readAgentFiles } from "../../infra/config/agent-files/read.js";
import { Sources } from "../../infra/config/sources.js";
import { expectClear, fuzz, soup, spell } from "./fuzz.js";

const words = (text) => text.split(" ");
const SPACE = [" ", "\n", "\n", "\r\n", "\r", "\t", "\u00a0", "\ufeff", "\0"];
const NUMBERS = words("0 1 9 -1 1.5 . 1e999 1e-999 12345678901234567890");
const ODD_NAMES = words("__proto__ constructor toString");
const JSON_PARTS = [...words('{ } [ ] : , " \\ null true "a" {"a": \\ud800'), ...NUMBERS, ...SPACE];

/** Gives nothing for a clear refusal, and throws any other error. */
async function resultOrRefusal(parse, Refusal = CoppiceError) {
  try {
    return await parse();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    expectClear(error.message);
  }
}

async function checkRows(folder, name, content, template?) {
  const [path, templatePath] = [join(folder, name), template && join(folder, "template.txt")];
  writeFileSync(path, content);
  if (template) writeFileSync(templatePath, template);
  const rows = await resultOrRefusal(() => readRows(path, templatePath, { skipInvalid: true }));
  const faults = new Set(rows?.flatMap(({ invalid }) => invalid ?? []));
  for (const fault of [...faults].slice(0, 20)) expectClear(fault);
  expect(rows?.filter(({ invalid, prompt }) => !invalid && !prompt.trim()) ?? []).toEqual([]);
  return { lines: String(content).split(/[\r\n]/).length };
}

const COLUMNS = [...words("prompt id profile max_cost_usd a"), ...ODD_NAMES];
const CELLS = [...COLUMNS, ...words(', , ; | " "" $ é'), ...NUMBERS, ...SPACE];

fuzz(
  "a delimited file gives rows, or a clear error",
  fc.tuple(
    fc.constantFrom("", "prompt", "prompt\n", "prompt,", "id\tprompt\n", "prompt;max_cost_usd\na;"),
    soup(CELLS),
  ),
  ([head, pieces], folder) => checkRows(folder, "rows.csv", head + spell(pieces)),
  60,
);

fuzz(
  "a JSON file gives rows, or a clear error",
  fc.tuple(
    fc.constantFrom(["", ""], ['{"prompt":"a",', "}"], ['[{"prompt":"a","b":', "}]"]),
    soup([...JSON_PARTS, ...COLUMNS.map((name) => `"${name}":`), '{"prompt":"a"}']),
  ),
  ([[head, tail], pieces], folder) => checkRows(folder, "rows.jsonl", head + spell(pieces) + tail),
  60,
);

const anyValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }).map((value) => JSON.stringify(value)),
  fc.constantFrom(...NUMBERS, '"a"', '" "', "{}", "[]", '{"toString":1}', '{"__proto__":{"a":1}}'),
);
/** Valid JSON, mostly, with `names` for keys and values of any type. */
const objectOf = (names) =>
  fc
    .array(fc.tuple(fc.constantFrom(...names), anyValue), { maxLength: 3 })
    .map((fields) => fields.map(([name, value]) => `,"${name}":${value}`).join(""));

fuzz(
  "a JSON row with cells of any type is taken, or refused clearly",
  objectOf(COLUMNS),
  (fields, folder) => checkRows(folder, "rows.jsonl", `{"prompt":"a"${fields}}`),
);

const WORKBOOK = await writeWorkbook([
  ["prompt", "a"],
  ["Hello", 1],
]).toBuffer();

fuzz(
  "a damaged workbook gives rows, or a clear error",
  fc.array(fc.tuple(fc.nat(WORKBOOK.length - 1), fc.nat(255)), { maxLength: 4 }),
  (changes, folder) => {
    const bytes = Buffer.from(WORKBOOK);
    for (const [at, byte] of changes) bytes[at] = byte;
    return checkRows(folder, "rows.xlsx", bytes);
  },
  30,
);

fuzz(
  "a template gives prompts, or a clear error",
  fc.tuple(soup([...words('{{ }} { } {{a}} {{a}} " $& a'), ...ODD_NAMES, ...SPACE]), soup(CELLS)),
  ([template, cell], folder) =>
    checkRows(folder, "rows.jsonl", JSON.stringify({ a: spell(cell) }), `{{a}}${spell(template)}`),
  60,
);

const AGENT_KEYS = words("name description tools disallowedTools model maxTurns permissionMode");
const YAML_PARTS = words("[ ] { } : , - ? # | > &a *a !!set !!binary << ' \" ( ) * ~ ---");

fuzz(
  "an agent file gives a profile, or a clear warning",
  soup([
    ...[...AGENT_KEYS, ...ODD_NAMES].flatMap((key) => [`\n${key}: `, `\n${key}: `, `{${key}: 1}`]),
    ...words("Read Bash mcp__a__b Task sonnet plan <example> </example> user:"),
    ...[...YAML_PARTS, ...NUMBERS, ...SPACE],
  ]),
  (pieces, folder) => {
    writeFileSync(join(folder, "agent.md"), `---\n${spell(pieces)}\n---\nYou review.`);
    const warnings = [];
    const setting = { config: Config.parse({}), env: {} };
    const warn = () => (text) => warnings.push(text);
    const [profile] = Object.values(readAgentFiles([folder], setting, new Sources(), warn));
    warnings.slice(0, 20).forEach(expectClear);
    if (profile) expect(Profile.parse(profile)).toEqual(profile);
    else expect(warnings).toEqual([expect.stringMatching(/^skipped: /)]);
  },
);

fuzz(
  "a time, a duration or an amount is a real one, or a clear error",
  soup([
    ...words("2026-01-05 2026-02-30 0000-01-01 9999-12-31 T 09:30 24:00 :59 :60 Z +01:00 -99:99"),
    ...[...words("s m h d w $ -"), ...NUMBERS, ...SPACE],
  ]),
  async (pieces) => {
    for (const parse of [moment, seconds, dollars]) {
      const value = await resultOrRefusal(() => parse(spell(pieces)), InvalidArgumentError);
      expect(Number.isFinite(Number(value ?? 0))).toBe(true);
    }
  },
  500,
);

const bodies = ROUTES.filter(({ body }) => body).map((route) => {
  const names = [...Object.keys(route.body.shape ?? {}), ...ODD_NAMES];
  const fields = objectOf(names).map((text) => [[`{${text.slice(1)}}`, 1]]);
  const parts = soup([...JSON_PARTS, ...names.map((name) => `{"${name}":`)]);
  return fc.tuple(fc.constant(route.path), fc.oneof(fields, parts));
});

fuzz(
  "the body of an API request is taken, or refused clearly",
  fc.oneof(...bodies),
  async ([path, pieces]) => {
    const route = ROUTES.find((each) => each.body && each.path === path);
    const request = new Request("http://localhost/", { method: "POST", body: spell(pieces) });
    await resultOrRefusal(() => readBody(route, new HonoRequest(request)));
  },
  500,
);
