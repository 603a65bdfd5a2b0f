import {
  type AttributeValue,
  BatchWriteItemCommand,
  ConditionalCheckFailedException,
  DynamoDBClient,
  type DynamoDBClientConfig,
  GetItemCommand,
  PutItemCommand,
  type PutItemInput,
  QueryCommand,
  type QueryInput,
  ResourceNotFoundException,
  UpdateItemCommand,
  type UpdateItemInput,
} from "@aws-sdk/client-dynamodb";
import pRetry from "p-retry";
import { messageOf, Outage } from "../../core/errors.js";

export type Item = Record<string, AttributeValue>;

export interface DynamoOptions {
  dynamodb: DynamoDBClientConfig;
  table: string;
  /** How long a request waits out throttling or an outage before it fails. Default: 15 s. */
  patienceMs?: number;
}

const BATCH_WRITE_LIMIT = 25;
const THROTTLED = /Throttl|ThroughputExceeded|RequestLimitExceeded/;

export function key(pk: string, sk: string): Item {
  return { pk: { S: pk }, sk: { S: sk } };
}

function isPassing(error: Error): boolean {
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
  if (error.name === "CredentialsProviderError") return false;
  return status === undefined || status < 300 || status >= 500 || THROTTLED.test(error.name);
}

/** One table. Reads are consistent, and every write is safe to send twice. */
export class Dynamo {
  readonly #client: DynamoDBClient;
  readonly #patienceMs: number;
  readonly #closed = new AbortController();
  readonly table: string;

  constructor({ dynamodb, table, patienceMs = 15_000 }: DynamoOptions) {
    this.#client = new DynamoDBClient({
      requestHandler: {
        requestTimeout: 20_000,
        connectionTimeout: 20_000,
        throwOnRequestTimeout: true,
      },
      cacheMiddleware: true,
      ...dynamodb,
      // The SDK's retry budget runs dry in an outage, which is when a paid reply must be held on to.
      maxAttempts: 1,
    });
    this.table = table;
    this.#patienceMs = patienceMs;
  }

  async #send<T>(request: () => Promise<T>): Promise<T> {
    try {
      return await pRetry(request, {
        retries: Number.POSITIVE_INFINITY,
        maxRetryTime: this.#patienceMs,
        minTimeout: 25,
        maxTimeout: 2000,
        randomize: true,
        shouldRetry: ({ error }) => !this.#closed.signal.aborted && isPassing(error),
      });
    } catch (cause) {
      if (cause instanceof ConditionalCheckFailedException) throw cause;
      const fix =
        cause instanceof ResourceNotFoundException
          ? "Create it with `coppice init --table`."
          : "Check the AWS settings and that DynamoDB is reachable.";
      const message = `Cannot use the table ${this.table}: ${messageOf(cause)}. ${fix}`;
      throw new Outage(message, { cause });
    }
  }

  async #conditionally(request: () => Promise<unknown>): Promise<boolean> {
    try {
      await this.#send(request);
      return true;
    } catch (error) {
      if (error instanceof ConditionalCheckFailedException) return false;
      throw error;
    }
  }

  async get(Key: Item): Promise<Item | undefined> {
    const input = { TableName: this.table, Key, ConsistentRead: true };
    return (await this.#send(() => this.#client.send(new GetItemCommand(input)))).Item;
  }

  /** False when its condition does not hold. */
  put(input: Omit<PutItemInput, "TableName">): Promise<boolean> {
    return this.#conditionally(() =>
      this.#client.send(new PutItemCommand({ TableName: this.table, ...input })),
    );
  }

  update(input: Omit<UpdateItemInput, "TableName">): Promise<boolean> {
    return this.#conditionally(() =>
      this.#client.send(new UpdateItemCommand({ TableName: this.table, ...input })),
    );
  }

  /** Every match, fetched page by page as it is consumed. */
  async *query(input: Omit<QueryInput, "TableName">): AsyncGenerator<Item> {
    const base = { TableName: this.table, ConsistentRead: !input.IndexName, ...input };
    let from: Item | undefined;
    do {
      const page = await this.#send(() =>
        this.#client.send(new QueryCommand({ ...base, ExclusiveStartKey: from })),
      );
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
      await this.#send(async () => {
        const reply = await this.#client.send(
          new BatchWriteItemCommand({ RequestItems: { [this.table]: left } }),
        );
        left = reply.UnprocessedItems?.[this.table] ?? [];
        if (left.length > 0) throw new Error("DynamoDB left some deletes unprocessed");
      });
    }
  }

  async keysOf(pk: string): Promise<Item[]> {
    const keys: Item[] = [];
    for await (const item of this.partition(pk, "", { ProjectionExpression: "pk, sk" }))
      keys.push(item);
    return keys;
  }

  close(): void {
    this.#closed.abort();
    this.#client.destroy();
  }
}
