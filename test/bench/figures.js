import { readFileSync } from "node:fs";

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en");

export function spread(values, unit) {
  const [least, most] = [Math.min(...values), Math.max(...values)].map(figure);
  return `${figure(median(values))} ${unit} (${least} to ${most})`;
}

export const row = (name, text) => console.log(`| ${name} | ${text} |`);

export async function repeat(times, measure) {
  const values = [];
  while (values.length < times) values.push(await measure());
  return values;
}

export async function seconds(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** The most resident memory that a process has had. Linux only. */
export const peakMb = (pid) => statusMb(pid, "VmHWM");
export const residentMb = (pid) => statusMb(pid, "VmRSS");

function statusMb(pid, field) {
  return readFileSync(`/proc/${pid}/status`, "utf8").match(`${field}:\\s+(\\d+)`)[1] / 1024;
}

/** The processor time that a process and all its threads have used. Linux only. */
export function cpuMs(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8")
    .split(") ")[1]
    .split(" ")
    .slice(11);
  return 10 * (Number(user) + Number(system));
}
