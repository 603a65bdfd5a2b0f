// Money that flows. A slice is an instalment: an agent that cannot pay for its next call returns what
// it does not need and asks its parent, which gives out of what it has, or asks its own parent.

import { childCeiling } from "../authority/spawn.js";
import { type Child, childrenIn, isBackground, type SessionState } from "../log/state.js";
import type { NewEvent } from "../schema/events.js";
import type { MoneyLimit, MoneyRequest } from "../schema/money.js";
import { allocate, byStanding, lastResort } from "./allocate.js";
import { available, hasFunder, ownLimit, reach } from "./balance.js";
import { type Division, divideMoney, listClaims, type SessionClaim } from "./claims.js";
import { type Nano, toNano } from "./cost.js";
import { describeApplicant, keptBack, refuseForMoney, startChild } from "./funding.js";
import type { Quote } from "./reserve.js";

/** A recall is not worth a message for less than this part of a cap. */
const WORTH_RETURNING = 0.02;

/** What the session would do if money were no question. */
export interface Situation {
  /** Its own next call, if `available` does not pay for that at the full output limit. */
  short?: Pick<Quote, "full" | "least">;
  /** What it is about to spend on a call that it can pay for. */
  spending?: Nano;
  /** It has nothing to do but wait for its children. */
  idle?: boolean;
  /** It is waiting, or is in the middle of a step, so it has no use for spare money now. */
  resting?: boolean;
  /** It may start no child now or, when paused, fund none either. */
  noStarts?: boolean;
  paused?: boolean;
}

/** Events to record or, with `last`, word that the session's own call gets nothing more. */
export type Flow = { events: NewEvent[]; last?: MoneyLimit };

/** One session's money at one moment. */
interface Books extends Division {
  state: SessionState;
  now: number;
  free: Nano;
  /** Lowest standing first. */
  claims: SessionClaim[];
  /** Nothing here or below can go on without money. */
  stalled: boolean;
}

function openBooks(state: SessionState, situation: Situation, now: number): Books {
  const { short, spending = 0, idle, noStarts, paused } = situation;
  const kept = keptBack(state);
  const division = divideMoney(state, kept, !idle);
  const claims = state.closing || paused ? [] : listClaims(state, division.share, noStarts);
  if (short) {
    const standing = toNano(state.own.total_cost_usd);
    claims.push({
      full: short.full - kept,
      least: short.least - kept,
      standing,
      room: short.full - kept,
    });
  }
  const blocked = childrenIn(state, "running").every(({ funds }) => funds?.request?.stalled);
  return {
    ...division,
    state,
    now,
    free: available(state) - Math.max(kept, spending),
    claims: byStanding(claims),
    stalled: blocked && (short !== undefined || idle === true),
  };
}

function fund(books: Books, child: Child, amount: Nano, last?: MoneyLimit): NewEvent {
  const { state, fixed, share } = books;
  if (!child.funds) return startChild(state, child, amount, books.now);
  const cap_nano = child.funds.cap + amount;
  const ceiling =
    childCeiling(state.terms, child, child.start?.run ?? 1)?.nano ?? Number.POSITIVE_INFINITY;
  const known = Number.isFinite(reach(state)) ? reach(state) : state.terms.cap_nano;
  const waiting = childrenIn(state, "running").filter(
    (other) => other !== child && other.funds?.request,
  );
  const reachable = waiting.reduce((rest, { funds }) => rest - (funds?.cap ?? 0), known - fixed);
  return {
    type: "child_funded",
    child_id: child.id,
    report_seq: child.funds.reportSeq,
    cap_nano,
    share_nano: Math.min(ceiling, share),
    reach_nano: Math.min(ceiling, Math.max(cap_nano, reachable)),
    last,
  };
}

/** How many, besides the claims, will want a part of what is free: the session, and background spawns to come. */
function countBystanders({ state, claims }: Books, { idle }: Situation): number {
  const starting = claims.filter(({ child }) => child?.phase === "queued");
  if (!starting.some(({ child }) => child?.spec.background)) {
    return Number(!idle && childrenIn(state, "running").some(isBackground));
  }
  const taken = childrenIn(state, "running").length + starting.length;
  return 1 + Math.max(0, state.terms.profile.max_concurrent_subagents - taken);
}

function recallFromChildren({ state }: Books): NewEvent[] {
  return childrenIn(state, "running")
    .filter(({ funds }) => !funds?.request && funds?.recalledSeq === undefined)
    .map(({ id }) => ({ type: "child_recalled", child_id: id }));
}

/** What to ask the parent for, so that the first claim can be met. */
function buildRequest(books: Books, first: SessionClaim, cap: Nano): MoneyRequest {
  const { state, claims, free, fixed, parties, stalled } = books;
  const ceiling = state.terms.ceiling?.nano ?? Number.POSITIVE_INFINITY;
  const deficit = Math.max(0, -free);
  // The money at which an equal share here would cover the claim.
  const standing = Math.max(cap, fixed + parties * first.standing);
  const least = claims.reduce((lowest, claim) => Math.min(lowest, claim.least), first.least);
  return {
    // Once it has its whole ceiling, it settles the matter itself.
    full: standing > ceiling ? ceiling - cap : Math.min(ceiling - cap, first.full + deficit),
    least: Math.min(ceiling - cap, least + deficit),
    standing: Math.min(ceiling, standing),
    stalled,
  };
}

/** Tells the parent of a need, of a need that has passed, or of money that it has recalled. */
function reportToParent(books: Books, { resting }: Situation): NewEvent[] {
  const { state, claims, free } = books;
  const { terms, funds, run } = state;
  const [first] = claims;
  const spare = Math.max(0, free);
  const cap_nano = terms.cap_nano - spare;
  if (first && canAsk(state)) {
    const request = buildRequest(books, first, cap_nano);
    const repeated =
      spare === 0 && JSON.stringify(request) === JSON.stringify(funds.report?.request);
    return repeated ? [] : [{ type: "money_reported", run, cap_nano, request }];
  }
  if (funds.recalled && resting && !first && spare > terms.cap_nano * WORTH_RETURNING) {
    return [{ type: "money_reported", run, cap_nano }];
  }
  return funds.report?.request ? [{ type: "money_reported", run, cap_nano: terms.cap_nano }] : [];
}

function canAsk(state: SessionState): boolean {
  const { cap_nano, ceiling } = state.terms;
  return hasFunder(state) && cap_nano < (ceiling?.nano ?? Number.POSITIVE_INFINITY);
}

/** The limit that rules out more money, unless it is still worth asking. */
function bindingLimit({ state, claims, free }: Books): MoneyLimit | undefined {
  if (!canAsk(state)) return ownLimit(state);
  // A need can grow while it is being met: the instalment's larger share raises what is kept back.
  const outgrown = state.funds.paidInFull && claims.every(({ full }) => full > free);
  return outgrown ? undefined : state.funds.last;
}

export const PAUSE_AT_CAP: NewEvent = { type: "paused", cause: "cap", by: "coppice" };

/** Whether reaching `limit` pauses the tree, so that no agent should make do or end. */
export function waitsAtCap({ terms, closing }: SessionState, limit: MoneyLimit): boolean {
  return terms.plan.at_cap === "wait" && limit.name === "max_cost_usd" && !closing;
}

/** A stall under `at_cap: wait`. Only a whole call is funded, and with none the root pauses. */
function waitInStall(books: Books, limit: MoneyLimit, situation: Situation): NewEvent[] {
  const { state, claims, free } = books;
  const claim = claims.find(({ child, full }) => child && full <= free);
  if (claim?.child) return [fund(books, claim.child, claim.full, limit)];
  return canAsk(state) ? reportToParent(books, situation) : [PAUSE_AT_CAP];
}

/** Nothing can go on and nothing more will come, because of `limit`. The session's own call goes last. */
function settleStall(books: Books, limit: MoneyLimit): Flow {
  const { state, claims, free } = books;
  const children = claims.filter(({ child }) => child);
  const { claim, amount = 0 } = lastResort(children, free) ?? {};
  if (!claim?.child) return { events: [], last: limit };
  if (claim.child.funds || amount >= claim.least)
    return { events: [fund(books, claim.child, amount, limit)] };
  const hopeless = childrenIn(state, "queued").filter(
    (child) => describeApplicant(state, child).leastCall > free,
  );
  return { events: hopeless.map((child) => refuseForMoney(state, child, amount, limit)) };
}

/** What a session with flexible slices does about money before it takes its next step. */
export function moveMoney(state: SessionState, situation: Situation, now: number): Flow {
  const { funds } = state;
  const alone = childrenIn(state, "running", "queued").length === 0;
  if (alone && !situation.short && !funds.report?.request && !funds.recalled) return { events: [] };

  const books = openBooks(state, situation, now);
  const { claims, free, share } = books;
  const refusals = claims.flatMap(({ child, least, room }) =>
    child && !child.funds && room < least
      ? refuseForMoney(state, child, room, ownLimit(state))
      : [],
  );
  if (refusals.length > 0) return { events: refusals };

  const { amounts, short } = allocate(claims, {
    free,
    share,
    bystanders: countBystanders(books, situation),
  });
  const instalments = [...amounts].flatMap(([{ child }, amount]) =>
    child ? fund(books, child, amount) : [],
  );
  if (instalments.length > 0) return { events: instalments };

  const limit = bindingLimit(books);
  if (claims.length > 0 && books.stalled && limit) {
    return waitsAtCap(state, limit)
      ? { events: waitInStall(books, limit, situation) }
      : settleStall(books, limit);
  }
  const recalls = (short || funds.recalled) && !state.closing ? recallFromChildren(books) : [];
  return { events: [...recalls, ...reportToParent(books, situation)] };
}

/** Whether a child's end, which is a refund, could be of use before the others have ended. */
export function awaitsRefund(state: SessionState): boolean {
  return (
    state.funds.recalled === true ||
    childrenIn(state, "running").some(({ funds }) => funds?.request)
  );
}
