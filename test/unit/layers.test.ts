import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";

const REFUSED = {
  "core/log/io.ts": "node:fs",
  "core/log/sdk.ts": "@aws-sdk/client-dynamodb",
  "core/log/up.ts": "../../infra/store/a.js",
  "workflows/io.ts": "node:fs/promises",
  "workflows/up.ts": "../activities/session/a.js",
  "infra/store/dynamo/up.ts": "../../../activities/a.js",
  "activities/tools/up.ts": "../../worker/a.js",
  "worker/up.ts": "../client/index.js",
  "client/cli/commands/around.ts": "../../../infra/store/a.js",
  "client/cli/backend.ts": "../library/backend.js",
  "client/web/server/around.ts": "../../../worker/index.js",
  "core/cycle-a.ts": "./cycle-b.js",
  "core/cycle-b.ts": "./cycle-a.js",
};
const ALLOWED = {
  "core/log/schema.ts": "zod",
  "workflows/down.ts": "../core/schema/a.js",
  "activities/tools/down.ts": "../../infra/a.js",
  "worker/sdk.ts": "@temporalio/client/lib/a.js",
  "client/library/down.ts": "../../worker/index.js",
  "client/cli/library.ts": "../library/coppice.js",
};

test("the linter refuses a cycle and each import against the layers, and no other", () => {
  const dir = mkdtempSync(join(tmpdir(), "coppice-layers-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const { linter, overrides } = JSON.parse(readFileSync("biome.json", "utf8"));
  writeFileSync(join(dir, "biome.json"), JSON.stringify({ linter, overrides }));
  for (const [path, from] of Object.entries({ ...REFUSED, ...ALLOWED })) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), `import { a } from "${from}";\nexport const b = a;\n`);
  }
  const { stdout } = spawnSync(resolve("node_modules/.bin/biome"), ["lint", "--reporter=github"], {
    cwd: dir,
    encoding: "utf8",
  });
  const found = [...stdout.matchAll(/no(?:RestrictedImports|ImportCycles),file=([^,]+)/g)];
  const paths = found.map(([, path]) => path.replace(/.*coppice-layers-\w+\//, ""));
  expect(paths.sort()).toEqual(Object.keys(REFUSED).sort());
});

// A team's own bundle runs each module again for every workflow, so every child pays a library's setup.
test("the workflows load no library but Temporal's, not even through core", async () => {
  const { metafile } = await build({
    entryPoints: ["workflows/index.ts"],
    bundle: true,
    packages: "external",
    write: false,
    metafile: true,
  });
  const libraries = Object.values(metafile.outputs)[0].imports.map(({ path }) => path);

  expect([...new Set(libraries)]).toEqual(["@temporalio/workflow"]);
});
