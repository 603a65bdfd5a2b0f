import pLimit from "p-limit";
import { z } from "zod";
import { Header } from "../../../core/result.js";
import type { Coppice } from "../../coppice.js";
import type { RunsPage } from "../protocol.js";
import { Id } from "./inputs.js";

const PAGE_SIZE = 50;

const Time = z.iso.datetime().transform((text) => new Date(text));
const Cursor = z
  .templateLiteral([z.iso.datetime(), "~", z.string().max(1000)], "not a page of this list")
  .transform((text) => {
    const [started_at = "", session_id = ""] = text.split("~");
    return { started_at, session_id };
  });

export const RunsQuery = z.strictObject({
  status: z.enum([...Header.shape.status.options, "incomplete"]).optional(),
  profile: z.string().optional(),
  batch_id: Id.optional(),
  since: Time.optional(),
  until: Time.optional(),
  after: Cursor.optional(),
});

/** A root's header hears of a child's spend only when that child ends. */
async function upToDate(coppice: Coppice, header: Header): Promise<Header> {
  if (header.status !== "running" || header.batch) return header;
  const tree = await coppice.handle(header.session_id).tree();
  const pending_approvals = tree.reduce((sum, session) => sum + session.pending_approvals, 0);
  return { ...(tree[0] ?? header), pending_approvals };
}

export async function runsPage(
  coppice: Coppice,
  filter: z.infer<typeof RunsQuery>,
): Promise<RunsPage> {
  const found: Header[] = [];
  for await (const header of coppice.list(filter)) {
    if (found.push(header) > PAGE_SIZE) break;
  }
  const last = found.length > PAGE_SIZE ? found[PAGE_SIZE - 1] : undefined;
  return {
    runs: await pLimit(8).map(found.slice(0, PAGE_SIZE), (header) => upToDate(coppice, header)),
    next: last && `${last.started_at}~${last.session_id}`,
  };
}
