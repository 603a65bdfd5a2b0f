import { EXIT, note } from "../output.js";

/** Ctrl-C, until `release`. Where the first one cancels, the second detaches. */
export class Interrupts {
  readonly #cancel = new AbortController();
  readonly #detach = new AbortController();
  readonly cancelled: AbortSignal = this.#cancel.signal;
  readonly detached: AbortSignal = this.#detach.signal;

  constructor(private readonly first: "cancel" | "detach") {
    process.on("SIGINT", this.#interrupt);
  }

  readonly #interrupt = (): void => {
    if (this.first === "cancel" && !this.cancelled.aborted) this.#cancel.abort();
    else this.detach();
  };

  detach(): void {
    this.#detach.abort();
  }

  /** At once, since a call to a server that is away could hold the process for long. */
  exitOnDetach(farewell: () => string): void {
    this.detached.addEventListener("abort", () => {
      note(`\n${farewell()}`);
      process.exit(EXIT.cancelled);
    });
  }

  release(): void {
    process.off("SIGINT", this.#interrupt);
  }
}
