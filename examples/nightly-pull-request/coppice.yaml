budget: { max_cost_usd: 2 }
# Nobody is there at night, so the request waits for the morning.
approvals: { unattended: wait, timeout_s: 64800 }
plugins: [./github.ts]

profiles:
  nightly:
    description: Finds one place where the docs contradict the code, and proposes a fix.
    system_prompt: |
      You keep this repository's docs true. Find one statement that the code contradicts, and propose
      the smallest fix with open_pull_request. If you find none, say so and stop.
    tools: [explore, read_file, grep, open_pull_request]
    permission_mode: ask
