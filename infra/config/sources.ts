import { createHash } from "node:crypto";
import { readFileSync, realpathSync, statSync } from "node:fs";

const MAX_FILE_MB = 8;

export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The files that one config is made of, as they were when read. */
export class Sources {
  /** Each file by its own path and, for a symlink, by its target's. */
  readonly paths = new Set<string>();
  readonly #hash = createHash("sha256");

  bytes(path: string): Buffer {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a file");
    if (stats.size > MAX_FILE_MB * 2 ** 20) throw new Error(`it is over ${MAX_FILE_MB} MB`);
    const bytes = readFileSync(path);
    this.paths.add(path).add(realpathSync(path));
    this.#hash.update(`${path}\0${bytes.length}\0`).update(bytes);
    return bytes;
  }

  text(path: string): string {
    const bytes = this.bytes(path);
    try {
      return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
    } catch {
      throw new Error("it is not UTF-8 text. Save it as UTF-8");
    }
  }

  fingerprint(): string {
    return this.#hash.copy().digest("hex");
  }
}
