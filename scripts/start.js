// `npm start`: makes the checkout ready, then becomes the CLI.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { prepareCheckout, root } from "./prepare-checkout.js";
import { cliArguments } from "./start-arguments.js";

const ECHO_MS = 300;

/**
 * A terminal sends Ctrl-C to both npm and this process, and npm passes its own on. The CLI would take
 * that echo for a second Ctrl-C, and detach from a tree that it should wait for.
 */
function dropEchoedInterrupts() {
  const emit = process.emit;
  let echoing = false;
  process.emit = function (event, ...args) {
    if (event !== "SIGINT") return emit.call(this, event, ...args);
    if (echoing) return true;
    echoing = true;
    // With no listener left, the echo would kill the process.
    const listener = () => {};
    process.on("SIGINT", listener);
    setTimeout(() => {
      echoing = false;
      process.off("SIGINT", listener);
    }, ECHO_MS);
    return emit.call(this, event, ...args);
  };
}

prepareCheckout();
dropEchoedInterrupts();
const main = join(root, "dist/client/cli/main.js");
// npm runs scripts in the package's folder, and says here where the user was.
if (process.env.npm_lifecycle_event === "start") process.chdir(process.env.INIT_CWD ?? ".");
process.argv = [process.execPath, main, ...cliArguments(process.argv.slice(2))];
await import(pathToFileURL(main).href);
