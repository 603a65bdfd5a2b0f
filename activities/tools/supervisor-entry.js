import { loadModule } from "./load-module.js";

const stopped = new AbortController();
for (const event of ["disconnect", "SIGTERM", "SIGINT", "SIGHUP"]) {
  process.on(event, () => stopped.abort());
}
if (!process.connected) stopped.abort();

process.once("message", async (order) => {
  const { supervise } = await loadModule("supervisor");
  // The callback also runs, with an error, when the worker is no longer there to be told.
  process.send(await supervise(order, stopped.signal), () => process.exit());
});
