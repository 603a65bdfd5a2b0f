import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { Exchange, joinIfSmall } from "../../../activities/models/http/transport.js";
import { LongResults } from "../../../activities/models/request/long-results.js";
import { toPrompt } from "../../../activities/models/request/prompt.js";
import { resolveRoute } from "../../../activities/models/route.js";
import { messagesOfTurn } from "../../../core/log/transcript.js";
import { answered, raw, requestFor, user } from "./harness.js";

const AWKWARD = 'a "quote", a \\, a\nline, 🌳, $& and half a pair: \ud83c. ';
const turn = (id, text) =>
  answered({ content: [{ type: "tool_call", id, name: "read_file", input: {} }] }, text);
const conversation = (first, second) => [user("Go."), ...turn("a", first), ...turn("b", second)];
const LONG = [AWKWARD.repeat(100), "b".repeat(5000)];

test.for(
  [
    ["anthropic"],
    ["openai"],
    ["google"],
    ["openai-compatible"],
    ["openai-compatible", "api.groq.com"],
    ["openai-compatible", "api.mistral.ai"],
    ["bedrock"],
  ].map((each) => [each.join(" as "), ...each]),
)("long results go to %s just as short ones do, each time", async ([, type, host]) => {
  const refuse = (response) => response.writeHead(400).end();
  const { call, requests } = await raw(type, refuse, "m", {
    ...(host && { dialect: { host } }),
    ...(type === "bedrock" && { region: "us-east-1" }),
  });
  await call({ messages: conversation("short 0", "short 1") });
  const messages = conversation(...LONG);
  await call({ messages });
  await call({ messages });
  const [short, ...long] = requests.map(({ body }) => body);
  const expected = JSON.parse(JSON.stringify(short), (_, value) =>
    typeof value === "string"
      ? value.replace(/short (\d)/, (_, n) => LONG[n].toWellFormed())
      : value,
  );

  expect(expected).not.toEqual(short);
  expect(long).toEqual([expected, expected]);
});

test("a request is one write, unless both it and its pieces are large", () => {
  const pieces = (count, bytes) => Array.from({ length: count }, () => Buffer.alloc(bytes));
  const writes = (...shape) => joinIfSmall(pieces(...shape)).map(({ length }) => length);
  const large = pieces(100, 20_000);

  expect(writes(50, 20_000)).toEqual([1_000_000]);
  expect(writes(2000, 1000)).toEqual([2_000_000]);
  expect(joinIfSmall(large)).toBe(large);
});

test("a request that goes out in pieces arrives whole", async () => {
  const { call, requests } = await raw("anthropic", (response) => response.writeHead(400).end());
  const texts = ["🌳".repeat(200_000), "b".repeat(800_000)];
  await call({ messages: conversation(...texts) });

  expect(JSON.stringify(requests[0].body).match(/(🌳|b){100,}/gu)).toEqual(texts);
});

test("a refusal that comes before the last piece is sent is read as that refusal", async () => {
  const server = createServer((_, response) => response.writeHead(413).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const long = new LongResults();
  const result = { text: "b".repeat(50_000) };
  const body = JSON.stringify(Array.from({ length: 400 }, () => long.placeholder(result)));
  const limits = { stallTimeoutS: 60, maxDurationS: 60, maxStreamBytes: 1000 };
  const exchange = new Exchange(limits, {}, { signal: new AbortController().signal }, long);
  const response = await exchange.send(`http://127.0.0.1:${server.address().port}`, { body });
  await response.text();

  expect([response.status, exchange.fault]).toEqual([413, undefined]);
});

test("thinking is bound to a long result's text, and not to its placeholder", () => {
  const route = resolveRoute("anthropic/claude-sonnet-5-5", { providers: {} }, {});
  const request = requestFor("", { messages: conversation(...LONG) });
  const { prefix } = toPrompt(route, request).source;

  expect(prefix).toBeDefined();
  expect(toPrompt(route, request, new LongResults()).source.prefix).toBe(prefix);
});

test("a placeholder that an SDK has rewritten is never sent", () => {
  const long = new LongResults();
  const placeholder = long.placeholder({ text: LONG[1] });

  expect(() => long.fill(JSON.stringify(JSON.stringify({ placeholder })))).toThrow("rewrote");
});

test("a stored result is encoded once for all requests, and afresh if the call is run again", () => {
  const call = { part: { id: "a", name: "read_file" }, result: { text: LONG[0] } };
  const encode = () => {
    const long = new LongResults();
    const [, { results }] = messagesOfTurn({ notes: [], content: [], calls: [call] });
    return long.fill(JSON.stringify(long.placeholder(results[0])))[1];
  };

  expect(encode()).toBe(encode());
  call.result = { text: LONG[1] };
  expect(JSON.parse(encode())).toBe(LONG[1]);
});
