// The AWS SDK finds the address and the credentials, and signs. Its commands are not used: they
// would take a fifth of a busy worker's time, to write JSON that is already in DynamoDB's form.

import type { DynamoDB, DynamoDBClientConfig } from "@aws-sdk/client-dynamodb";
import pLimit from "p-limit";
import type { Dispatcher } from "undici";

const CONNECTIONS = 50;
/** For each of: waiting for a connection, opening one, and a silence in the reply. */
const TIMEOUT_MS = 20_000;
/** Undici's 4 s would cost a TLS handshake after each slow step. */
const KEEP_ALIVE_MS = 30_000;

/** All that a worker's role must allow on the table. */
export const OPERATIONS = ["GetItem", "PutItem", "UpdateItem", "BatchWriteItem", "Query"] as const;
type Operation = (typeof OPERATIONS)[number];

export interface Transport {
  /** One attempt. Both bodies are as on the wire, where binary values are base64. */
  send<Output>(operation: Operation, input: object): Promise<Output>;
  /** Fails the requests under way. */
  close(): void;
}

/** A reply other than HTTP 200, under DynamoDB's name for the error. */
export class DynamoError extends Error {
  constructor(
    readonly status: number,
    { __type = "", message, Message }: Record<string, unknown>,
  ) {
    // One line only: AWS goes on to quote the session token when it refuses a signature.
    super(String(message ?? Message ?? `HTTP ${status}`).split("\n")[0]);
    this.name = String(__type).split("#").at(-1) || "DynamoError";
  }
}

type Endpoint = ReturnType<DynamoDB["config"]["endpointProvider"]>;

/** Where the SDK would send a request for the table. The command stops before it is sent. */
export function resolveEndpoint(sdk: DynamoDB, TableName: string): Promise<Endpoint> {
  return new Promise((resolve, reject) => {
    sdk.middlewareStack.add(
      (_send, context) => async () => {
        resolve(context.endpointV2 as Endpoint);
        return { response: undefined, output: { $metadata: {} } };
      },
      { step: "build" },
    );
    sdk.describeTable({ TableName }).catch(reject);
  });
}

async function readError({ statusCode, body }: Dispatcher.ResponseData): Promise<DynamoError> {
  // A proxy's own errors are not JSON.
  const fields = await body.json().catch(() => undefined);
  return new DynamoError(statusCode, Object(fields));
}

export async function openTransport(
  config: DynamoDBClientConfig,
  table: string,
): Promise<Transport> {
  // Loaded at the first request, which a command that only starts a tree never makes.
  const { DynamoDB } = await import("@aws-sdk/client-dynamodb");
  const { Pool } = await import("undici");
  // The SDK's own requests, for a role's credentials, would otherwise wait for ever.
  const requestHandler = { requestTimeout: TIMEOUT_MS, throwOnRequestTimeout: true };
  const sdk = new DynamoDB({ requestHandler, ...config });
  const { url, properties } = await resolveEndpoint(sdk, table);
  const { origin, protocol, host, hostname } = url;
  const path = url.pathname.replace(/\/?$/, "/");
  const signer = await sdk.config.signer(properties?.authSchemes?.[0] as never);
  const pool = new Pool(origin, {
    connections: CONNECTIONS,
    connectTimeout: TIMEOUT_MS,
    headersTimeout: TIMEOUT_MS,
    bodyTimeout: TIMEOUT_MS,
    keepAliveTimeout: KEEP_ALIVE_MS,
  });
  // The pool's own queue has no time limit.
  const limit = pLimit(CONNECTIONS);
  let clockSkewMs = 0;

  async function post(operation: Operation, input: object, queuedAt: number): Promise<unknown> {
    if (performance.now() - queuedAt > TIMEOUT_MS) throw new Error("No connection came free");
    const [method, body] = ["POST", Buffer.from(JSON.stringify(input))] as const;
    const unsigned = {
      host,
      "content-type": "application/x-amz-json-1.0",
      "x-amz-target": `DynamoDB_20120810.${operation}`,
    };
    const { headers } = await signer.sign(
      { protocol, hostname, method, path, headers: unsigned, body },
      { signingDate: new Date(Date.now() + clockSkewMs) },
    );
    const response = await pool.request({ method, path, headers, body });
    if (response.statusCode === 200) return response.body.json();
    // AWS refuses a signature whose time is some minutes from its own.
    clockSkewMs = Date.parse(String(response.headers.date)) - Date.now() || 0;
    throw await readError(response);
  }

  return {
    send: <Output>(operation: Operation, input: object) =>
      limit(post, operation, input, performance.now()) as Promise<Output>,
    close: () => void pool.destroy(),
  };
}
