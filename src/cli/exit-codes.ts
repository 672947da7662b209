export const EXIT = {
  failed: 1,
  usage: 2,
  unavailable: 3,
  denied: 4,
  notFound: 5,
  incomplete: 6,
} as const;

export const EXIT_CODES_HELP = `
Exit codes:
  0  done
  1  refused, or something is wrong
  2  bad arguments
  3  the limiter, or a store that it needs, cannot be reached
  4  the token is missing, wrong or read-only
  5  no such record, penalty or Consumer
  6  done in part; the output says what is left`;

/** Ends the command with this message and code. */
export class CommandError extends Error {
  constructor(
    message: string,
    readonly exitCode: number,
  ) {
    super(message);
  }
}
