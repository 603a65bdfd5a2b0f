import { patched } from "@temporalio/workflow";
import type { ApprovalAnswer } from "../core/schema/protocol.js";

/** At three bytes each, well under Temporal's 2 MB for a payload. */
const PAGE_CHARACTERS = 256 * 1024;

/** The oldest answers that fit in one activity's input. Signals pile up while no worker runs. */
export function pageOfAnswers(answers: ApprovalAnswer[]): ApprovalAnswer[] {
  let characters = 0;
  const fitting = answers.findIndex((answer, index) => {
    characters += JSON.stringify([answer]).length;
    return index > 0 && characters > PAGE_CHARACTERS;
  });
  return answers.slice(0, fitting > 0 && patched("answer-pages") ? fitting : undefined);
}
