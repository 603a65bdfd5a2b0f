import { expect, test } from "vitest";
import { startHeartbeat } from "../../../activities/session/heartbeat.js";
import { START, VirtualClock } from "../../simulation/clock.js";

/** Starts an activity's heartbeat, and keeps the second of each beat. */
function beating(clock, heartbeatTimeoutMs = 30_000, onBeat = async () => {}) {
  const seconds = [];
  const heartbeat = () => seconds.push((clock.now() - START) / 1000);
  const cancellation = new AbortController();
  const context = {
    heartbeat,
    info: { heartbeatTimeoutMs },
    cancellationSignal: cancellation.signal,
  };
  const stop = startHeartbeat(clock, context, onBeat);
  function cancel() {
    cancellation.abort();
    stop();
  }
  return { seconds, stop, cancel };
}

const crowd = (clock, length) => Array.from({ length }, () => beating(clock));
const pass = (clock, ms) => clock.settle(clock.sleep(ms));

test.each([
  [1, [1, 2, 3, 4, 5, 6, 7, 8]],
  [200, [4, 8]],
  [1000, [7.5]],
])("one of %i activities beats at the seconds %j", async (activities, expected) => {
  const clock = new VirtualClock();
  const [first] = crowd(clock, activities);
  await pass(clock, 8100);
  expect(first.seconds).toEqual(expected);
});

test("beats wait while other activities are starting, and never past a quarter of the timeout", async () => {
  const clock = new VirtualClock();
  const [patient, hurried] = [beating(clock), beating(clock, 8000)];
  for (let tenth = 0; tenth < 34; tenth++) {
    for (const other of crowd(clock, 5)) other.stop();
    await pass(clock, 100);
  }
  await pass(clock, 2700);
  expect(patient.seconds).toEqual([4, 5, 6]);
  expect(hurried.seconds.slice(0, 2)).toEqual([2, 4]);
});

test.each([
  ["cancel", [2, 3]],
  ["stop", [3]],
])("after a crowd's %s, the last one beats at %j, and not once stopped", async (how, expected) => {
  const clock = new VirtualClock();
  const [last, ...others] = crowd(clock, 300);
  await pass(clock, 1500);
  for (const other of others) other[how]();
  await pass(clock, 2000);
  last.stop();
  await pass(clock, 5000);
  expect(last.seconds).toEqual(expected);
});

test("the steps that end cancelled sessions delay no beat of their siblings, until all have had one", async () => {
  const clock = new VirtualClock();
  const [sibling, cancelled] = crowd(clock, 2);
  cancelled.cancel();
  for (let tenth = 0; tenth < 100; tenth++) {
    for (const step of crowd(clock, 5)) step.stop();
    await pass(clock, 100);
  }
  expect(sibling.seconds).toEqual([1, 2, 3, 4, 5, 6, 7]);
});

test("slow work beside a beat delays no beat, and is not begun twice", async () => {
  const clock = new VirtualClock();
  let begun = 0;
  const { seconds } = beating(clock, 30_000, async () => {
    begun++;
    await clock.sleep(2500);
    throw new Error("The store is away");
  });
  await pass(clock, 4100);
  expect([seconds, begun]).toEqual([[1, 2, 3, 4], 2]);
});
