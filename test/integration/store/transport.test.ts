// What dynalite does not check or do: signatures, AWS's addresses, and errors from what stands between.
import { text } from "node:stream/consumers";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { expect, onTestFinished, test, vi } from "vitest";
import { Dynamo, key } from "../../../infra/store/dynamo/client.js";
import { resolveEndpoint } from "../../../infra/store/dynamo/transport.js";
import { listen } from "../../support/listen.js";

const CREDENTIALS = { accessKeyId: "id", secretAccessKey: "secret", sessionToken: "the-token" };
const AT = key("p", "s");

/** A table on a server that answers each request with `reply(request)`. */
async function served(reply = () => ({}), credentials = CREDENTIALS) {
  const requests = [];
  const address = await listen(async (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const request = { method, path, headers, body: await text(incoming) };
    requests.push(request);
    const { status = 200, body = "{}", date } = await reply(request);
    response.writeHead(status, date && { date }).end(body);
  });
  const endpoint = `${address}/behind/a/proxy`;
  const dynamodb = { endpoint, region: "eu-west-1", credentials };
  const dynamo = new Dynamo({ dynamodb, table: "sessions", retryForMs: 60_000 });
  onTestFinished(() => dynamo.close());
  return { dynamo, dynamodb, requests };
}

const refusal = (type, message) => ({
  status: 400,
  body: JSON.stringify({ __type: `com.amazon.coral.service#${type}`, message }),
});

const signedAt = ({ headers }) =>
  new Date(headers["x-amz-date"].replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));

test("a request is the SDK's own on the wire, and its signature holds for what arrived", async () => {
  const { dynamo, dynamodb, requests } = await served();
  const sdk = new DynamoDB(dynamodb);
  onTestFinished(() => sdk.destroy());
  const bytes = Buffer.from([0, 255, 10]);
  const Item = { ...AT, text: { S: 'é "🌳" \u2028' } };
  await dynamo.put({ Item: { ...Item, data: { B: bytes.toString("base64") } } });
  await sdk.putItem({ TableName: "sessions", Item: { ...Item, data: { B: bytes } } });

  const [ours, theirs] = requests.map(({ method, path, headers, body }) => [
    [method, path, JSON.parse(body)],
    ["host", "content-type", "x-amz-target", "x-amz-security-token"].map((name) => headers[name]),
  ]);
  expect(ours).toEqual(theirs);

  const [arrived] = requests;
  const names = /SignedHeaders=([^,]+)/.exec(arrived.headers.authorization)[1].split(";");
  expect(names).toEqual(expect.arrayContaining(["host", "x-amz-date", "x-amz-target"]));
  // The body's hash is left out, so that the signer works it out from the body.
  const headers = Object.fromEntries(
    names.filter((name) => !name.endsWith("sha256")).map((name) => [name, arrived.headers[name]]),
  );
  const signer = await sdk.config.signer();
  const again = await signer.sign({ ...arrived, headers }, { signingDate: signedAt(arrived) });
  expect(arrived.headers.authorization).toBe(again.headers.authorization);
});

test.for([
  [{}, "dynamodb.eu-west-1.amazonaws.com"],
  [{ region: "us-east-1", useFipsEndpoint: true }, "dynamodb-fips.us-east-1.amazonaws.com"],
  [{ region: "cn-north-1" }, "dynamodb.cn-north-1.amazonaws.com.cn"],
  [
    { credentials: { ...CREDENTIALS, accountId: "123456789012" } },
    "123456789012.ddb.eu-west-1.amazonaws.com",
  ],
])("the SDK's settings %j choose the address, and nothing is sent", async ([settings, host]) => {
  const requestHandler = { handle: vi.fn() };
  const config = { region: "eu-west-1", credentials: CREDENTIALS, requestHandler, ...settings };
  const { url } = await resolveEndpoint(new DynamoDB(config), "sessions");

  expect(url.href).toBe(`https://${host}/`);
  expect(requestHandler.handle).not.toHaveBeenCalled();
});

test("credentials are asked for again after a failure, and when they expire", async () => {
  const missing = Object.assign(new Error("None found"), { name: "CredentialsProviderError" });
  let current = "";
  const { dynamo, requests } = await served(undefined, async () => {
    if (!current) throw missing;
    return { ...CREDENTIALS, sessionToken: current, expiration: new Date() };
  });
  await expect(dynamo.get(AT)).rejects.toThrow("None found");
  for (current of ["first", "second"]) await dynamo.get(AT);

  const tokens = requests.map(({ headers }) => headers["x-amz-security-token"]);
  expect(tokens).toEqual(["first", "second"]);
});

test("a refused signature's message leaves out the session token", async () => {
  const { dynamo } = await served(({ headers }) =>
    refusal(
      "InvalidSignatureException",
      `The signature does not match.\n\nThe Canonical String was\n${headers["x-amz-security-token"]}`,
    ),
  );
  const error = await dynamo.get(AT).catch((thrown) => thrown);

  expect(error.cause.name).toBe("InvalidSignatureException");
  expect(error.cause.message).toBe("The signature does not match.");
  expect(error.message).not.toContain(CREDENTIALS.sessionToken);
});

test("a machine whose clock is wrong signs by the server's, after one refusal", async () => {
  const serverTime = new Date(Date.now() + 3_600_000);
  const { dynamo } = await served((request) =>
    Math.abs(signedAt(request) - serverTime) < 900_000
      ? {}
      : { ...refusal("InvalidSignatureException", "Expired"), date: serverTime.toUTCString() },
  );

  await expect(dynamo.get(AT)).rejects.toThrow("Expired");
  await expect(dynamo.get(AT)).resolves.toBeUndefined();
});

test("a proxy's 502 and a cut reply are tried again, and its 403 is reported", async () => {
  const replies = [
    { status: 502, body: "<h1>Bad Gateway</h1>" },
    { body: '{"Item":' },
    { body: JSON.stringify({ Item: AT }) },
    { status: 403, body: "<h1>Forbidden</h1>" },
  ];
  const { dynamo, requests } = await served(() => replies.shift());

  expect(await dynamo.get(AT)).toEqual(AT);
  await expect(dynamo.get(AT)).rejects.toThrow("Cannot use the table sessions: HTTP 403.");
  expect(requests).toHaveLength(4);
});

test("a request that waited too long for a connection fails unsent", async () => {
  const held = [];
  const { dynamodb, requests } = await served(() => new Promise((release) => held.push(release)));
  const hasty = new Dynamo({ dynamodb, table: "sessions", retryForMs: 0 });
  onTestFinished(() => hasty.close());
  const reads = Promise.allSettled(Array.from({ length: 60 }, () => hasty.get(AT)));
  await vi.waitUntil(() => held.length === 50, 60_000);
  const now = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 21_000);
  onTestFinished(() => now.mockRestore());
  for (const release of held) release({});

  const failures = (await reads).flatMap(({ reason }) => reason?.cause.message ?? []);
  expect(failures).toEqual(Array(10).fill("No connection came free"));
  expect(requests).toHaveLength(50);
});
