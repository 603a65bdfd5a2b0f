import type {
  BatchWriteItemOutput,
  DynamoDBClientConfig,
  PutItemInput,
  QueryInput,
  UpdateItemInput,
} from "@aws-sdk/client-dynamodb";
import pRetry from "p-retry";
import { errorMessage, Outage } from "../../../core/schema/errors.js";
import { DynamoError, openTransport, type Transport } from "./transport.js";

/** An attribute's value, by its type. Binary is base64. */
type Value = { S?: string; N?: string; B?: string; BOOL?: boolean; SS?: string[]; L?: Value[] };

export type Item = Record<string, Value>;

/** A request's input, less the table. */
export type Input<Request> = {
  [Name in keyof Omit<Request, "TableName">]: Name extends "Item" | "Key" | `${string}Values`
    ? Item
    : Request[Name];
};

interface Page {
  Items?: Item[];
  LastEvaluatedKey?: Item;
}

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
  if (error instanceof DynamoError) return error.status >= 500 || THROTTLED.test(error.name);
  return error.name !== "CredentialsProviderError";
}

function isNamed(error: unknown, name: string): boolean {
  return error instanceof Error && error.name === name;
}

/** One table. Reads are consistent, and every write is safe to send twice. */
export class Dynamo {
  readonly #config: DynamoDBClientConfig;
  readonly #retryForMs: number;
  #transport: Promise<Transport> | undefined;
  #closed = false;
  readonly table: string;

  constructor({ dynamodb, table, retryForMs = 15_000 }: DynamoOptions) {
    this.#config = dynamodb;
    this.table = table;
    this.#retryForMs = retryForMs;
  }

  #open(): Promise<Transport> {
    this.#transport ??= openTransport(this.#config, this.table).catch((error: unknown) => {
      // Credentials that could not be had may be there next time.
      this.#transport = undefined;
      throw error;
    });
    return this.#transport;
  }

  async #send<T>(request: (transport: Transport) => Promise<T>): Promise<T> {
    try {
      return await pRetry(() => this.#open().then(request), {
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

  async #write(operation: "PutItem" | "UpdateItem", input: object): Promise<boolean> {
    try {
      await this.#send(({ send }) => send(operation, { TableName: this.table, ...input }));
      return true;
    } catch (error) {
      if (isNamed(error, CONDITION_FAILED)) return false;
      throw error;
    }
  }

  async get(Key: Item): Promise<Item | undefined> {
    const input = { TableName: this.table, Key, ConsistentRead: true };
    return (await this.#send(({ send }) => send<{ Item?: Item }>("GetItem", input))).Item;
  }

  /** False when its condition does not hold. */
  put(input: Input<PutItemInput>): Promise<boolean> {
    return this.#write("PutItem", input);
  }

  update(input: Input<UpdateItemInput>): Promise<boolean> {
    return this.#write("UpdateItem", input);
  }

  /** Every match, fetched page by page as it is consumed. */
  async *query(input: Input<QueryInput>): AsyncGenerator<Item> {
    const base = { TableName: this.table, ConsistentRead: !input.IndexName, ...input };
    let from: Item | undefined;
    do {
      const page = await this.#send(({ send }) =>
        send<Page>("Query", { ...base, ExclusiveStartKey: from }),
      );
      yield* page.Items ?? [];
      from = page.LastEvaluatedKey;
    } while (from);
  }

  /** The items of one partition whose sort key starts with `prefix`, in order. */
  partition(pk: string, prefix = "", more: Input<QueryInput> = {}): AsyncGenerator<Item> {
    return this.query({
      KeyConditionExpression: prefix ? "pk = :pk AND begins_with(sk, :prefix)" : "pk = :pk",
      ExpressionAttributeValues: { ":pk": { S: pk }, ...(prefix && { ":prefix": { S: prefix } }) },
      ...more,
    });
  }

  async delete(keys: Item[]): Promise<void> {
    for (let at = 0; at < keys.length; at += BATCH_WRITE_LIMIT) {
      const chunk = keys.slice(at, at + BATCH_WRITE_LIMIT);
      let left: object[] = chunk.map((Key) => ({ DeleteRequest: { Key } }));
      await this.#send(async ({ send }) => {
        const input = { RequestItems: { [this.table]: left } };
        const reply = await send<BatchWriteItemOutput>("BatchWriteItem", input);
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
    // One that could not be opened has failed the request that asked for it.
    this.#transport?.then((transport) => transport.close()).catch(() => {});
    this.#transport = undefined;
  }
}
