// What work costs in DynamoDB and in Temporal. These are counts, so one run is enough.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { figure, row } from "../figures.js";
import { loop, spawns } from "../work.js";
import { withSystem } from "./loops.js";

function bytesOf(item = {}) {
  const size = ({ S, N, B, SS }) =>
    B ? Buffer.byteLength(B, "base64") : Buffer.byteLength(S ?? N ?? SS?.join("") ?? "");
  return Object.entries(item).reduce((sum, [name, value]) => sum + name.length + size(value), 0);
}

/** Counts as DynamoDB bills: a unit for each KB written, again in each index, and for each 4 KB read. */
function count(tally, input, output) {
  tally.requests++;
  if (input.Item || input.UpdateExpression) {
    const copies = 1 + ["listed_in", "open_in"].filter((key) => input.Item?.[key]).length;
    tally.writeUnits += copies * Math.max(1, Math.ceil(bytesOf(input.Item) / 1024));
  } else {
    const bytes = (output.Items ?? [output.Item]).reduce((sum, item) => sum + bytesOf(item), 0);
    tally.readUnits += Math.max(1, Math.ceil(bytes / 4096));
  }
}

async function startCounter(target, tally) {
  const server = createServer(async (incoming, response) => {
    const body = await buffer(incoming);
    const [reply] = await once(
      request(target, { method: "POST", headers: incoming.headers }).end(body),
      "response",
    );
    const answer = await buffer(reply);
    const input = JSON.parse(body);
    // The sweep's query of open roots goes by the clock, and not by the work.
    if (!input.IndexName) count(tally, input, JSON.parse(answer));
    response.writeHead(reply.statusCode, reply.headers).end(answer);
  }).listen(0, "127.0.0.1");
  await once(server.unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

async function footprint({ coppice }, id) {
  const { store, temporal } = coppice.backend;
  const found = { events: 0, historyBytes: 0, activities: 0, storedBytes: 0 };
  const partitions = [`T#${id}`];
  for (const { session_id } of await coppice.handle(id).tree()) {
    const workflow = temporal.workflow.getHandle(session_id);
    const { events } = await workflow.fetchHistory();
    found.events += events.length;
    found.activities += events.filter((event) => event.activityTaskScheduledEventAttributes).length;
    found.historyBytes += (await workflow.describe()).historySize;
    partitions.push(`L#${session_id}`, `B#${session_id}`);
  }
  for (const partition of partitions) {
    for await (const item of store.dynamo.partition(partition)) found.storedBytes += bytesOf(item);
  }
  return found;
}

export async function usage(stage) {
  const tally = {};
  const COPPICE_DYNAMODB_ENDPOINT = await startCounter(stage.env.COPPICE_DYNAMODB_ENDPOINT, tally);
  const works = {
    "ten turns": loop(9, 4000),
    chain: loop(50, 1000),
    fan: spawns(100),
    long: loop(200, 20_000),
  };
  const measure = async (time) => {
    for (const [name, work] of Object.entries(works)) {
      const id = crypto.randomUUID();
      Object.assign(tally, { requests: 0, writeUnits: 0, readUnits: 0 });
      await time(work, id);
      const { requests, writeUnits, readUnits } = tally;
      const { events, activities, historyBytes, storedBytes } = await footprint(stage, id);
      const transcript = (await stage.model.call("seen")).lastBytes;
      const facts = [
        `${work.calls} turns`,
        `${figure(requests / work.calls)} DynamoDB requests and ${figure(events / work.calls)} Temporal events a turn`,
        `${writeUnits} write units, ${readUnits} read units, ${activities} activities`,
        `${figure(historyBytes / 1024)} KB of history`,
        `${figure(storedBytes / 1024)} KB stored${name === "fan" ? "" : `, ${figure(storedBytes / transcript)} x the transcript`}`,
      ];
      row(name, facts.join("; "));
    }
  };
  await withSystem(stage, "coppice", measure, { COPPICE_DYNAMODB_ENDPOINT });
}
