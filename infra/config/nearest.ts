import { closest, distance } from "fastest-levenshtein";

const MAX_LISTED = 24;

/** A sentence for after "unknown X": the nearest choice, and all of them when none is close. */
export function suggest(name: string, choices: readonly string[]): string {
  if (choices.length === 0) return "There are none.";
  const typed = name.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toLowerCase();
  const nearest = closest(typed, choices);
  const close = distance(typed, nearest) <= Math.max(2, typed.length / 4);
  const best = close
    ? nearest
    : choices.find((choice) => choice.includes(typed) || typed.includes(choice));
  if (best) return `Did you mean "${best}"?`;
  const more = choices.length > MAX_LISTED ? ", ..." : "";
  return `The nearest is "${nearest}", of: ${choices.slice(0, MAX_LISTED).join(", ")}${more}.`;
}
