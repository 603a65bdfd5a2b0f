import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Agent, request } from "undici";

/** Stands for "no item yet" in the key of an empty first page. */
const BEFORE_ALL = { before_all: { BOOL: true } };

const refusal = (status, type) => ({
  status,
  body: { __type: `com.amazonaws.dynamodb.v20120810#${type}`, message: `Injected ${type}` },
});

/** What DynamoDB may do and dynalite never does. Each gives the reply, or nothing to hang up. */
const FAULTS = {
  throttle: () => refusal(400, "ProvisionedThroughputExceededException"),
  drop_request: () => undefined,
  async drop_reply(input, forward) {
    await forward(input);
  },
  /** A 500 does not say that the write failed. */
  async fail_late(input, forward) {
    await forward(input);
    return refusal(500, "InternalServerError");
  },
  /** For BatchWriteItem: the first half is left undone. */
  async unprocessed(input, forward) {
    const [[table, writes]] = Object.entries(input.RequestItems);
    const half = Math.floor(writes.length / 2);
    const reply = await forward({ RequestItems: { [table]: writes.slice(half) } });
    if (half > 0) reply.body.UnprocessedItems = { [table]: writes.slice(0, half) };
    return reply;
  },
  /** For Query. */
  empty_page: ({ ExclusiveStartKey = BEFORE_ALL }) => ({
    status: 200,
    body: { Items: [], Count: 0, LastEvaluatedKey: ExclusiveStartKey },
  }),
  /** For Query. */
  short_page: (input, forward) => forward({ ...input, Limit: 1 }),
};

/**
 * A proxy in front of the DynamoDB endpoint `target`. Set `inject` to a function of
 * `{operation, input}` that names a fault, or none. It may be async, to hold a request back.
 * `onStored` sees each request that the target accepted, whatever became of the reply.
 */
export async function startDynamoProxy(target, { onStored = () => {} } = {}) {
  const dispatcher = new Agent();

  async function answer(incoming) {
    const { host: _, "content-length": __, connection: ___, ...headers } = incoming.headers;
    const operation = headers["x-amz-target"].split(".")[1];
    const input = await json(incoming);
    if (input.ExclusiveStartKey?.before_all) input.ExclusiveStartKey = undefined;
    const forward = async (sent) => {
      const body = JSON.stringify(sent);
      const response = await request(target, { method: "POST", headers, body, dispatcher });
      const reply = { status: response.statusCode, body: await response.body.json() };
      if (reply.status === 200) onStored({ operation, input: sent });
      return reply;
    };
    const fault = await proxy.inject({ operation, input });
    if (!fault) return forward(input);
    proxy.injected[fault] = (proxy.injected[fault] ?? 0) + 1;
    return FAULTS[fault](input, forward);
  }

  const server = createServer({ keepAliveTimeout: 120_000 }, async (incoming, response) => {
    // A target that is down looks to the caller as it would without a proxy.
    const reply = await answer(incoming).catch(() => undefined);
    if (!reply) return void response.destroy();
    response.writeHead(reply.status, { "content-type": "application/x-amz-json-1.0" });
    response.end(JSON.stringify(reply.body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const proxy = {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    inject: (_request) => undefined,
    /** How often each fault has been injected. */
    injected: {},
    async close() {
      server.close();
      server.closeAllConnections();
      await dispatcher.destroy();
    },
  };
  return proxy;
}

/** An `inject` that hits each distinct request the first time that it is sent. */
export function onFirstTry(fault, applies = (_request) => true) {
  const seen = new Set();
  return (sent) => {
    const text = JSON.stringify(sent);
    if (seen.has(text) || !applies(sent)) return undefined;
    seen.add(text);
    return fault;
  };
}

export const isAppend = ({ operation, input }) =>
  operation === "PutItem" && input.Item.pk.S.startsWith("L#");
