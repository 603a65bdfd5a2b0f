import { CoppiceError } from "../../core/errors.js";
import { glob, grep, matchFiles } from "./search.js";
import { survey } from "./survey.js";

const jobs = { glob, grep, matchFiles, survey };
export type Jobs = typeof jobs;

/** A refusal travels as a value, since an error loses its class between threads. */
export type Reply = { value: unknown } | { refusal: string };

export async function runJob({ name, args }: { name: keyof Jobs; args: never[] }): Promise<Reply> {
  const job: (...args: never[]) => unknown = jobs[name];
  try {
    return { value: await job(...args) };
  } catch (error) {
    if (error instanceof CoppiceError) return { refusal: error.message };
    throw error;
  }
}
