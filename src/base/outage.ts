import type { Logger } from "pino";

/** Logs a dependency's outage when it starts and when it ends, not at each call that meets it. */
export class Outage {
  /** What started the outage. Undefined while there is none. */
  error: Error | undefined;

  constructor(
    private readonly part: string,
    private readonly log: Logger,
  ) {}

  began(cause: unknown): void {
    if (this.error !== undefined) return;
    this.error = new Error(causeOf(cause));
    this.log.error({ event: "outage_began", part: this.part }, `${this.part} failed: ${this.error.message}`);
  }

  ended(): void {
    if (this.error === undefined) return;
    this.error = undefined;
    this.log.info({ event: "outage_ended", part: this.part }, `${this.part} works again`);
  }
}

/** The message alone: a client library's error also holds the command or the URL, and so the password. */
export function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(causeOf).join("; ");
  return (error instanceof Error ? error.message : String(error)).replace(/\/\/\S*@/g, "//");
}
