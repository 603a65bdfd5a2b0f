import type {
  AttributeValue,
  DynamoDB,
  DynamoDBClientConfig,
  PutItemInput,
  QueryInput,
  UpdateItemInput,
} from "@aws-sdk/client-dynamodb";
import pRetry from "p-retry";
import { errorMessage, Outage } from "../../../core/schema/errors.js";

export type Item = Record<string, AttributeValue>;

export interface DynamoOptions {
  dynamodb: DynamoDBClientConfig;
  table: string;
  /** How long a request waits out throttling or an outage before it fails. Default: 15 s. */
  retryForMs?: number;
}

const BATCH_WRITE_LIMIT = 25;
const CONDITION_FAILED = "ConditionalCheckFailedException";
const THROTTLED = /Throttl|ThroughputExceeded|RequestLimitExceeded/;

export function key(pk: string, sk: string): Item {
  return { pk: { S: pk }, sk: { S: sk } };
}

function isPassing(error: Error): boolean {
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
  if (error.name === "CredentialsProviderError") return false;
  return status === undefined || status < 300 || status >= 500 || THROTTLED.test(error.name);
}

function isNamed(error: unknown, name: string): boolean {
  return error instanceof Error && error.name === name;
}

async function createClient(config: DynamoDBClientConfig): Promise<DynamoDB> {
  // Loaded at the first request, which a command that only starts a tree never makes.
  const { DynamoDB } = await import("@aws-sdk/client-dynamodb");
  const client = new DynamoDB({
    requestHandler: {
      requestTimeout: 20_000,
      connectionTimeout: 20_000,
      throwOnRequestTimeout: true,
    },
    cacheMiddleware: true,
    ...config,
    // The SDK's retry budget runs dry in an outage, which is when a paid reply must be held on to.
    maxAttempts: 1,
  });
  // It describes the SDK afresh for each request, which is a sixth of a small one's cost.
  client.middlewareStack.remove("getUserAgentMiddleware");
  return client;
}

/** One table. Reads are consistent, and every write is safe to send twice. */
export class Dynamo {
  readonly #config: DynamoDBClientConfig;
  readonly #retryForMs: number;
  #client: Promise<DynamoDB> | undefined;
  #closed = false;
  readonly table: string;

  constructor({ dynamodb, table, retryForMs = 15_000 }: DynamoOptions) {
    this.#config = dynamodb;
    this.table = table;
    this.#retryForMs = retryForMs;
  }

  async #send<T>(request: (client: DynamoDB) => Promise<T>): Promise<T> {
    this.#client ??= createClient(this.#config);
    const client = await this.#client;
    try {
      return await pRetry(() => request(client), {
        retries: Number.POSITIVE_INFINITY,
        maxRetryTime: this.#retryForMs,
        minTimeout: 25,
        maxTimeout: 2000,
        randomize: true,
        shouldRetry: ({ error }) => !this.#closed && isPassing(error),
      });
    } catch (cause) {
      if (isNamed(cause, CONDITION_FAILED)) throw cause;
      const fix = isNamed(cause, "ResourceNotFoundException")
        ? "Create it with `coppice init --table`."
        : "Check the AWS settings and that DynamoDB is reachable.";
      const message = `Cannot use the table ${this.table}: ${errorMessage(cause)}. ${fix}`;
      throw new Outage(message, { cause });
    }
  }

  async #conditionally(request: (client: DynamoDB) => Promise<unknown>): Promise<boolean> {
    try {
      await this.#send(request);
      return true;
    } catch (error) {
      if (isNamed(error, CONDITION_FAILED)) return false;
      throw error;
    }
  }

  async get(Key: Item): Promise<Item | undefined> {
    const input = { TableName: this.table, Key, ConsistentRead: true };
    return (await this.#send((client) => client.getItem(input))).Item;
  }

  /** False when its condition does not hold. */
  put(input: Omit<PutItemInput, "TableName">): Promise<boolean> {
    return this.#conditionally((client) => client.putItem({ TableName: this.table, ...input }));
  }

  update(input: Omit<UpdateItemInput, "TableName">): Promise<boolean> {
    return this.#conditionally((client) => client.updateItem({ TableName: this.table, ...input }));
  }

  /** Every match, fetched page by page as it is consumed. */
  async *query(input: Omit<QueryInput, "TableName">): AsyncGenerator<Item> {
    const base = { TableName: this.table, ConsistentRead: !input.IndexName, ...input };
    let from: Item | undefined;
    do {
      const page = await this.#send((client) => client.query({ ...base, ExclusiveStartKey: from }));
      yield* page.Items ?? [];
      from = page.LastEvaluatedKey;
    } while (from);
  }

  /** The items of one partition whose sort key starts with `prefix`, in order. */
  partition(pk: string, prefix = "", more: Partial<QueryInput> = {}): AsyncGenerator<Item> {
    return this.query({
      KeyConditionExpression: prefix ? "pk = :pk AND begins_with(sk, :prefix)" : "pk = :pk",
      ExpressionAttributeValues: { ":pk": { S: pk }, ...(prefix && { ":prefix": { S: prefix } }) },
      ...more,
    });
  }

  async delete(keys: Item[]): Promise<void> {
    for (let at = 0; at < keys.length; at += BATCH_WRITE_LIMIT) {
      const chunk = keys.slice(at, at + BATCH_WRITE_LIMIT);
      let left: { DeleteRequest?: { Key: Item | undefined } }[] = chunk.map((Key) => ({
        DeleteRequest: { Key },
      }));
      await this.#send(async (client) => {
        const reply = await client.batchWriteItem({ RequestItems: { [this.table]: left } });
        left = reply.UnprocessedItems?.[this.table] ?? [];
        if (left.length > 0) throw new Error("DynamoDB left some deletes unprocessed");
      });
    }
  }

  async listKeys(pk: string): Promise<Item[]> {
    const keys: Item[] = [];
    for await (const item of this.partition(pk, "", { ProjectionExpression: "pk, sk" }))
      keys.push(item);
    return keys;
  }

  close(): void {
    this.#closed = true;
    // A client that could not be made has failed the request that asked for it.
    this.#client?.then((client) => client.destroy()).catch(() => {});
  }
}
