import type { TestProject } from "vitest/node";
import { startDynalite, startTemporal } from "./services.js";

declare module "vitest" {
  interface ProvidedContext {
    temporalAddress: string;
    dynamodbEndpoint: string;
  }
}

/** One Temporal and one dynalite for a whole run. Tests keep apart by task queue, table and ids. */
export default async function setup(project: TestProject) {
  const [temporal, dynalite] = await Promise.all([startTemporal(), startDynalite()]);
  project.provide("temporalAddress", temporal.address);
  project.provide("dynamodbEndpoint", dynalite.endpoint);
  return async () => {
    await Promise.all([temporal.stop(), dynalite.stop()]);
  };
}
