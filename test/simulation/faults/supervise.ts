// An operator who meddles with a run until it ends, and the workers' sweep.
import { openRoots, sweep } from "../../../activities/recovery/sweep.js";
import { isStill } from "../../../client/library/control.js";
import { toNano } from "../../../core/money/cost.js";
import { CoppiceError } from "../../../core/schema/errors.js";
import { AT_CAP } from "../../../core/schema/result.js";

const LOOK_MS = 20_000;
const MOST_ACTIONS = 6;

/** Resolves once the run has recorded its end. `sent` gets each message that a session must log. */
export async function supervise(simulation, { id }) {
  const { world, scenario, journal, random, weather, operator, sent } = simulation;
  const { clock, store, temporal } = world;
  const header = (of = id) => store.headers.get(of);
  const isOurs = (each) => each.startsWith(id);
  const listOpen = async () => (await openRoots(store)(100)).filter(isOurs);
  const isOver = async () => !temporal.open(id) && (await listOpen()).length === 0;
  const openSessions = () => journal.sessionsOf(id).filter(({ isOpen }) => isOpen);

  async function wait(ms = LOOK_MS) {
    await clock.sleep(ms);
    if (!temporal.open(id)) sweep(temporal.pickWorker().deps, await listOpen()).catch(() => {});
  }

  async function send(action, to, ...args) {
    const { events = [] } = journal.sessions.get(to) ?? {};
    const sending = operator[action](...args, to);
    const message_id = operator.lastId();
    const isDelivered = await sending.catch((error) => {
      if (!(error instanceof CoppiceError)) throw error;
    });
    if (isDelivered === true) sent.push({ to, action, message_id, after: events.length });
  }

  async function raise() {
    const add_cost_usd = random.pick([0.02, 0.1, 0.5]);
    journal.granted[id] += toNano(add_cost_usd);
    await send("raise", id, { add_cost_usd });
  }

  async function pause(of) {
    const isQuiet = async () => {
      const ids = new Set([of, ...journal.sessionsOf(of).map((session) => session.id)]);
      const tree = (await Promise.all([...ids].map(header))).filter(Boolean);
      return tree[0]?.paused && isStill(tree);
    };
    await send("pause", of);
    // Some pauses are lifted before they have reached everyone.
    for (let looks = random.pick([0, 1, 30]); looks > 0 && temporal.open(of); looks--) {
      await wait(random.int(100, LOOK_MS));
      if (await isQuiet()) {
        await wait();
        break;
      }
    }
    await send("resume", of);
  }

  function stop() {
    const how = weather.strikes(["cancel", "terminate"], 1);
    const open = [...temporal.executions.keys()].filter(
      (each) => isOurs(each) && temporal.open(each),
    );
    // Few workflows are parents at any moment, and it is their end that could orphan something.
    const parents = open.filter((each) => openSessions().some(({ parent }) => parent?.id === each));
    const targets = parents.length > 0 && random.chance(0.75) ? parents : open;
    if (how && open.length > 0) temporal[how](random.pick(targets));
  }

  const anyone = () => random.pick([id, ...openSessions().map((session) => session.id)]);
  const actions = [
    () => pause(id),
    () => pause(anyone()),
    () => send("tell", random.pick(openSessions().concat({ id: "nobody" })).id, "Go on."),
    raise,
    ...(scenario.isRough ? [stop, stop] : []),
  ];
  for (let left = random.int(0, MOST_ACTIONS); !(await isOver()); ) {
    await wait(left > 0 ? random.pick([300, 3000, 30_000, 100_000]) : LOOK_MS);
    const { status, step, slice_usd = 0 } = (await header()) ?? {};
    if (status !== "running" || !temporal.open(id)) continue;
    // Nobody raises a cap unless its webhook comes.
    const isAnnounced = world.notices.includes(`${id} waits at ${toNano(slice_usd)}`);
    if (step === AT_CAP && isAnnounced) await raise();
    else if (left-- > 0) await random.pick(actions)();
  }
}
