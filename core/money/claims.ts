// Who in one session wants money now, and what an equal share of it is.

import { childCeiling } from "../authority/spawn.js";
import { type Child, childrenIn, type SessionState } from "../log/state.js";
import { byStanding, type Claim } from "./allocate.js";
import { hasFunder, spentBy } from "./balance.js";
import { type Nano, toNano } from "./cost.js";
import { describeApplicant } from "./funding.js";

/** How many children may wait for money without holding a place among `max_concurrent_subagents`. */
const MAX_SET_ASIDE = 100;

/** A claim by a running child, by a queued spawn or, with no `child`, by the session itself. */
export interface SessionClaim extends Claim {
  child?: Child;
}

/** How a session's money divides: `fixed` is spent or kept back, and `parties` share the rest. */
export interface Division {
  fixed: Nano;
  parties: number;
  share: Nano;
}

/** `working` counts the session itself as one of the parties. */
export function divideMoney(state: SessionState, kept: Nano, working: boolean): Division {
  const { terms, funds, own } = state;
  const finished = childrenIn(state, "ended", "refused").reduce(
    (sum, child) => sum + spentBy(child),
    0,
  );
  const fixed = kept + finished + (working ? 0 : toNano(own.total_cost_usd));
  const parties = Math.max(1, childrenIn(state, "running", "queued").length + Number(working));
  // In a stall, handing an instalment back must not change who has a slot, or two needs take turns for ever.
  const offered = funds.instalment?.last ? funds.instalment.cap_nano : 0;
  const money = hasFunder(state) ? Math.max(terms.cap_nano, funds.share, offered) : terms.cap_nano;
  return { fixed, parties, share: Math.max(0, Math.floor((money - fixed) / parties)) };
}

function requestClaim(state: SessionState, child: Child): SessionClaim[] {
  if (!child.funds?.request) return [];
  const { cap, request } = child.funds;
  const ceiling = childCeiling(state.terms, child, child.start?.run ?? 1)?.nano;
  const room = Math.max(0, (ceiling ?? Number.POSITIVE_INFINITY) - cap);
  const [full, least] = [Math.min(room, request.full), Math.min(room, request.least)];
  return [{ child, full, least, standing: request.standing, room }];
}

function spawnClaim(state: SessionState, child: Child): SessionClaim {
  const { ceiling: room, asked, worstCall, leastCall: least } = describeApplicant(state, child);
  const full = Math.min(room, worstCall);
  return { child, full, least, standing: spentBy(child), room, exact: asked !== undefined };
}

/**
 * The children's claims that there is a slot for. A child that is stalled beyond its share gives up its
 * slot, or one that never stops would hold back the queue until it had spent everything.
 */
export function listClaims(state: SessionState, share: Nano, noStarts = false): SessionClaim[] {
  const slots = state.terms.profile.max_concurrent_subagents;
  const running = childrenIn(state, "running");
  const requests = byStanding(running.flatMap((child) => requestClaim(state, child)));
  const stalled = requests.filter(({ child }) => child?.funds?.request?.stalled);
  const setAside = Math.min(
    MAX_SET_ASIDE,
    stalled.filter(({ standing }) => standing > share).length,
  );
  const spawns = childrenIn(state, "queued").slice(
    0,
    noStarts ? 0 : Math.max(0, slots - running.length + setAside),
  );
  const idleSlots = slots - (running.length - stalled.length) - spawns.length;
  return [
    ...requests.filter(({ child }) => !child?.funds?.request?.stalled),
    ...stalled.slice(0, Math.max(0, idleSlots)),
    ...spawns.map((child) => spawnClaim(state, child)),
  ];
}
