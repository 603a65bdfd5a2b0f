import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { figure, median, peakMb, repeat, row, seconds, spread } from "../figures.js";
import { CLI } from "../stage.js";
import { loop } from "../work.js";

const REPORT_PEAK = `data:text/javascript,process.on("exit", () => process.stdout.write("\\n" + process.resourceUsage().maxRSS))`;

async function runBatch(stage, rows) {
  const { dir: cwd, env } = stage;
  writeFileSync(
    join(cwd, "in.jsonl"),
    `${JSON.stringify({ prompt: loop(0, 0).prompt })}\n`.repeat(rows),
  );
  const worker = await stage.worker();
  const args = "batch in.jsonl --out out.jsonl --profile plain --concurrency 32".split(" ");
  let stdout = "";
  const taken = await seconds(async () => {
    const command = spawn(process.execPath, ["--import", REPORT_PEAK, CLI, ...args], {
      cwd,
      env,
      stdio: ["ignore", "pipe", "ignore"],
    });
    command.stdout.on("data", (text) => {
      stdout += text;
    });
    const [code] = await once(command, "close");
    const lines = readFileSync(join(cwd, "out.jsonl"), "utf8").trim().split("\n").length;
    if (code !== 0 || lines !== rows) throw new Error(`The batch did not complete: ${stdout}`);
  });
  const figures = [(1000 * taken) / rows, peakMb(worker.pid), stdout.split("\n").at(-1) / 1024];
  await worker.stop();
  return figures;
}

export async function batch(stage) {
  const few = await repeat(stage.runs, () => runBatch(stage, 500));
  const many = await repeat(stage.runs, () => runBatch(stage, 5000));
  const measures = [
    ["time a row", "ms"],
    ["the worker's peak memory", "MB"],
    ["the command's peak memory", "MB"],
  ];
  for (const [index, [name, unit]] of measures.entries()) {
    const [a, b] = [few, many].map((runs) => runs.map((figures) => figures[index]));
    row(
      name,
      `500 rows: ${spread(a, unit)}. 5,000: ${spread(b, unit)}. Ratio ${figure(median(b) / median(a))}`,
    );
  }
}
