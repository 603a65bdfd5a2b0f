import { z } from "zod";

/** Provider data that must go back unchanged, such as the signature of a thinking block. */
const ProviderData = z.record(z.string(), z.record(z.string(), z.unknown()));

export const TextPart = z.object({
  type: z.literal("text"),
  text: z.string(),
  provider_data: ProviderData.optional(),
});
export type TextPart = z.infer<typeof TextPart>;

export const ReasoningPart = TextPart.extend({ type: z.literal("reasoning") });

export const ToolCallPart = z.object({
  type: z.literal("tool_call"),
  id: z.string(),
  name: z.string(),
  input: z.record(z.string(), z.unknown()),
  /** The arguments as sent, when they were not a JSON object. `input` is then empty. */
  malformed: z.string().optional(),
  provider_data: ProviderData.optional(),
});
export type ToolCallPart = z.infer<typeof ToolCallPart>;

export const ReplyPart = z.discriminatedUnion("type", [TextPart, ReasoningPart, ToolCallPart]);
export type ReplyPart = z.infer<typeof ReplyPart>;

export interface ToolResult {
  id: string;
  name: string;
  text: string;
  is_error: boolean;
}

/** A conversation as any provider can take it. Two user messages may follow each other. */
export type Message =
  | { role: "user"; text: string }
  | { role: "assistant"; content: ReplyPart[] }
  | { role: "tool"; results: ToolResult[] };

export function textOf(content: readonly ReplyPart[]): string {
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
