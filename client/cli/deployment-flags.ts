// Parsers for the flags that `worker` and `bundle` share.
import { InvalidArgumentError } from "commander";

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function versionName(text: string): string {
  if (/^[A-Za-z\d][\w.+-]{0,99}$/.test(text)) return text;
  throw new InvalidArgumentError("Expected up to 100 letters, digits, dots, dashes, _ and +.");
}

/** Temporal joins it to a build id with a dot. */
export function deploymentName(text: string): string {
  if (/^[A-Za-z\d][\w-]{0,99}$/.test(text)) return text;
  throw new InvalidArgumentError("Expected up to 100 letters, digits, dashes and underscores.");
}
