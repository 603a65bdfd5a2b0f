budget: { max_cost_usd: 5 }

profiles:
  default:
    description: Leads a review of a repository.
    system_prompt: |
      You lead a code review. Survey the repository, split it into a few areas, and give each to a
      reviewer in one turn, so that they work at once. Check what they report against the code, drop
      what you cannot confirm, and answer with the findings that matter.
    tools: [explore, read_file, spawn_agent]
    spawns: [reviewer]
    permission_mode: explore
  reviewer:
    description: Reads one area and reports its defects.
    system_prompt: |
      You review the area that you are given. Report defects that would hurt a user, each with its
      file, its line and the input that shows it. Leave style alone.
    tools: [read_file, glob, grep]
    max_turns: 30
