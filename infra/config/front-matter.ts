import { parse } from "yaml";

export interface FrontMatter {
  fields: Record<string, unknown>;
  body: string;
}

function tryYaml(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = parse(text, { logLevel: "error" }) ?? {};
    return typeof value === "object" && !Array.isArray(value) ? { ...value } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Reads each key on its own, and as plain text where it is not YAML. A description often holds
 * lines such as `user: "..."`, so only one of `keys` ends it.
 */
function readLoosely(header: string, keys: readonly string[]): Record<string, unknown> {
  const texts = new Map<string, string>();
  let current = "";
  for (const line of header.split("\n")) {
    const [, key, rest = ""] = /^([\w-]+)\s*:(.*)$/s.exec(line) ?? [];
    if (key && (current !== "description" || keys.includes(key))) {
      if (texts.has(key)) throw new Error(`"${key}" is given twice`);
      current = key;
      texts.set(key, rest);
    } else if (current) {
      texts.set(current, `${texts.get(current)}\n${line}`);
    }
  }
  return Object.fromEntries(
    [...texts].map(([key, text]) => {
      const parsed = tryYaml(`${key}: ${text}`);
      if (parsed && Object.keys(parsed).length === 1) {
        if (key !== "description" || typeof parsed[key] === "string") return [key, parsed[key]];
      }
      return [key, text.trim().replaceAll("\\n", "\n")];
    }),
  );
}

/** `keys` are those that the format defines. */
export function readFrontMatter(text: string, keys: readonly string[]): FrontMatter {
  const [first = "", ...lines] = text.trimStart().split("\n");
  const isFence = (line: string): boolean => line.trimEnd() === "---";
  if (!isFence(first)) throw new Error("it does not start with front matter (a --- line)");
  const end = lines.findIndex(isFence);
  if (end < 0) throw new Error("its front matter has no closing --- line");
  const header = lines.slice(0, end).join("\n");
  const strict = tryYaml(header);
  const sound = strict && typeof (strict.description ?? "") === "string";
  return {
    fields: sound ? strict : readLoosely(header, keys),
    body: lines
      .slice(end + 1)
      .join("\n")
      .trim(),
  };
}
