import { proxyActivities } from "@temporalio/workflow";
import { runSession } from "coppice/workflows";
import { z } from "zod";
import type * as activities from "./activities.js";

export * from "coppice/workflows";

const { assign } = proxyActivities<typeof activities>({ startToCloseTimeout: "1 minute" });

export async function routeTicket(ticket: { id: string; text: string }): Promise<string> {
  const result = await runSession({
    profile: "triage",
    prompt: ticket.text,
    max_cost_usd: 0.5,
    output_schema: z.object({ team: z.enum(["billing", "bugs", "sales"]) }),
  });
  // With no answer, whatever the reason, a person decides.
  const team = result.output?.team ?? "front-desk";
  await assign(ticket.id, team);
  return team;
}
