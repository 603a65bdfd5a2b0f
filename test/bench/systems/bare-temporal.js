import { serveAgent } from "./temporal-worker.js";

await serveAgent("bare", "bare-temporal-workflows.js", { activities: { nothing: async () => {} } });
