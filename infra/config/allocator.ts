// glibc's allocator, set so that a long-running worker reuses the memory that it frees. glibc reads
// its settings only when a program starts, and other systems ignore them.

const TUNABLES = [
  // Temporal's SDK makes aligned allocations on many threads, which cannot reuse cached chunks.
  "glibc.malloc.tcache_count=0",
  "glibc.malloc.mxfast=0",
  "glibc.malloc.arena_max=1",
  // Large buffers go back to the system. Left unset, the threshold rises until none does.
  "glibc.malloc.mmap_threshold=131072",
].join(":");

/** The environment to start a worker in. A user's own `GLIBC_TUNABLES` stands, even an empty one. */
export function tuneAllocator(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { ...env, GLIBC_TUNABLES: env.GLIBC_TUNABLES ?? TUNABLES };
}

/** Replaces this process with itself, tuned. It keeps its id and its standard streams. */
export function restartWithTunedAllocator(): void {
  const { platform, env, channel, execPath, execArgv, argv } = process;
  // A channel to a process manager would not survive.
  if (platform !== "linux" || env.GLIBC_TUNABLES !== undefined || channel) return;
  // Node has this from version 22.15 on.
  const { execve } = process as { execve?(file: string, args: string[], env: object): never };
  execve?.(execPath, [execPath, ...execArgv, ...argv.slice(1)], tuneAllocator(env));
}
