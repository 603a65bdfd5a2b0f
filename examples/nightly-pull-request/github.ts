import { defineTool } from "coppice";
import { z } from "zod";

/** A client for one repository. The token stays in the worker, and no agent sees it. */
function repository(signal: AbortSignal) {
  const {
    GITHUB_API_URL = "https://api.github.com",
    GITHUB_REPOSITORY,
    GITHUB_TOKEN,
  } = process.env;
  if (!GITHUB_REPOSITORY || !GITHUB_TOKEN) {
    throw new Error("The worker needs GITHUB_REPOSITORY (owner/name) and GITHUB_TOKEN.");
  }
  async function request<Reply>(path: string, body?: object): Promise<Reply> {
    const response = await fetch(`${GITHUB_API_URL}/repos/${GITHUB_REPOSITORY}${path}`, {
      method: body ? "POST" : "GET",
      headers: {
        accept: "application/vnd.github+json",
        authorization: `Bearer ${GITHUB_TOKEN}`,
        "content-type": "application/json",
      },
      body: body && JSON.stringify(body),
      signal,
    });
    if (!response.ok) throw new Error(`GitHub said ${response.status}: ${await response.text()}`);
    return (await response.json()) as Reply;
  }
  return { owner: GITHUB_REPOSITORY.split("/")[0], request };
}

type GitObject = { sha: string };
type Branch = { commit: GitObject & { commit: { tree: GitObject } } };
type PullRequest = { html_url: string };

export const openPullRequest = defineTool({
  name: "open_pull_request",
  description: "Commits files to a new branch, and opens a pull request for it.",
  input: z.object({
    title: z.string().min(1).max(120),
    body: z.string(),
    files: z
      .array(z.object({ path: z.string(), content: z.string().describe("The whole file.") }))
      .min(1),
  }),
  // A worker may die after GitHub has acted. The retry has the same key, and so finds the same branch.
  idempotent: true,
  preview: ({ title, body, files }) =>
    [title, body, ...files.map(({ path, content }) => `--- ${path}\n${content}`)].join("\n\n"),

  async run({ title, body, files }, { idempotency_key, signal }) {
    const { owner, request } = repository(signal);
    const head = `coppice/${idempotency_key}`;
    const [opened] = await request<PullRequest[]>(`/pulls?state=all&head=${owner}:${head}`);
    if (opened) return opened.html_url;

    const { default_branch: base } = await request<{ default_branch: string }>("");
    const refs = await request<unknown[]>(`/git/matching-refs/heads/${head}`);
    if (refs.length === 0) {
      const { commit: tip } = await request<Branch>(`/branches/${base}`);
      const tree = await request<GitObject>("/git/trees", {
        base_tree: tip.commit.tree.sha,
        tree: files.map((file) => ({ ...file, mode: "100644", type: "blob" })),
      });
      const commit = { message: title, tree: tree.sha, parents: [tip.sha] };
      const { sha } = await request<GitObject>("/git/commits", commit);
      await request("/git/refs", { ref: `refs/heads/${head}`, sha });
    }
    return (await request<PullRequest>("/pulls", { title, body, head, base })).html_url;
  },
});
