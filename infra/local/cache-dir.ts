import { homedir } from "node:os";
import { join } from "node:path";

/** Where programs and compiled code are kept for this user, shared by all their projects. */
export function cacheDir(env: Record<string, string | undefined>): string {
  return join(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "coppice");
}
