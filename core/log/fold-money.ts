import type { EventOf } from "../schema/events.js";
import { type ChildFunds, getChild, type SessionState } from "./state.js";

type MoneyEvent = EventOf<
  | "money_reported"
  | "money_received"
  | "money_recalled"
  | "child_reported"
  | "child_funded"
  | "child_recalled"
>;

function changeFunds(state: SessionState, childId: string, change: Partial<ChildFunds>): void {
  Object.assign(getChild(state, childId).funds ?? {}, change);
}

export function foldMoney(state: SessionState, event: MoneyEvent): void {
  switch (event.type) {
    case "money_reported":
      state.terms = { ...state.terms, cap_nano: event.cap_nano };
      state.funds = { ...state.funds, report: event, last: undefined };
      break;
    case "money_received": {
      const asked = state.funds.report?.request?.full ?? Number.POSITIVE_INFINITY;
      const paidInFull = asked > 0 && event.cap_nano - state.terms.cap_nano >= asked;
      state.terms = { ...state.terms, cap_nano: event.cap_nano };
      state.funds = { instalment: event, share: event.share_nano, last: event.last, paidInFull };
      break;
    }
    case "money_recalled":
      state.funds.recalled = true;
      break;
    case "child_reported": {
      const { cap_nano: cap, report_seq: reportSeq, request } = event;
      changeFunds(state, event.child_id, { cap, reportSeq, request, fundedSeq: undefined });
      break;
    }
    case "child_funded": {
      const answered = { request: undefined, recalledSeq: undefined };
      changeFunds(state, event.child_id, {
        ...answered,
        cap: event.cap_nano,
        fundedSeq: event.seq,
      });
      state.funds.last = undefined;
      break;
    }
    case "child_recalled":
      changeFunds(state, event.child_id, { recalledSeq: event.seq });
      break;
  }
}
