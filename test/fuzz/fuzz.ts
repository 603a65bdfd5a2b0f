import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";

/** `COPPICE_FUZZ_RUNS=20000 npm test -- fuzz` runs for longer, and with a new seed. */
const { COPPICE_FUZZ_RUNS: runs, COPPICE_FUZZ_SEED: seed = runs ? Date.now() : 1 } = process.env;

/** Far above what a parser needs for these inputs, unless its work grows with the square of their size. */
const MAX_CPU_MS = 5000;
/** More for each line that a check says it read: csv-parse builds an error for each ragged one. */
const CPU_MS_A_LINE = 0.2;
const MAX_GROWTH_MB = 500;
const MAX_RUN_CHARACTERS = 200_000;

/** What the engine says when code meets a value that it did not expect. It helps no user. */
const ENGINE_ERROR =
  /Cannot (read|convert|set) |is not (a function|iterable)|call stack|Invalid (time value|string length|array length)/;

export function expectClear(message) {
  expect(message).toMatch(/\w+ \w+/);
  expect(message).not.toMatch(ENGINE_ERROR);
}

/** Pieces of text, as `[piece, times]`, so that a failure prints short. Now and then one repeats a lot. */
export function soup(tokens) {
  const token = fc.oneof(
    { weight: 12, arbitrary: fc.constantFrom(...tokens) },
    fc.string({ unit: "binary", maxLength: 3 }),
  );
  const piece = fc.array(token, { minLength: 1, maxLength: 3 }).map((parts) => parts.join(""));
  const times = fc.oneof(
    { weight: 12, arbitrary: fc.constant(1) },
    fc.constantFrom(2, 150, 5000, 100_000),
  );
  return fc.array(fc.tuple(piece, times), { maxLength: 10 });
}

export const spell = (pieces) =>
  pieces
    .map(([piece, times]) => piece.repeat(Math.min(times, MAX_RUN_CHARACTERS / piece.length)))
    .join("");

/** A test that gives `check` inputs and a folder to write them to, and holds each to the caps. */
export function fuzz(name, inputs, check, usualRuns = 100) {
  test(name, { timeout: runs ? 0 : undefined }, async () => {
    const folder = mkdtempSync(join(tmpdir(), "coppice-fuzz-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const property = fc.asyncProperty(inputs, async (input) => {
      const before = process.resourceUsage();
      const { lines = 0 } = (await check(input, folder)) ?? {};
      const { userCPUTime, maxRSS } = process.resourceUsage();
      expect((userCPUTime - before.userCPUTime) / 1000, "CPU, in ms").toBeLessThan(
        MAX_CPU_MS + lines * CPU_MS_A_LINE,
      );
      expect((maxRSS - before.maxRSS) / 1024, "memory, in MB").toBeLessThan(MAX_GROWTH_MB);
    });
    // Shrinking would run a slow input hundreds of times, and the pieces are few already.
    await fc.assert(property, {
      numRuns: Number(runs ?? usualRuns),
      seed: Number(seed),
      endOnFailure: true,
    });
  });
}
