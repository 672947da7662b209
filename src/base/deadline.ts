/**
 * Settles as `work` does, or as `late` does if `ms` pass first. An answer that has already arrived is not late: after
 * a stall the event loop runs timers before it reads sockets, so the verdict waits for one more tick.
 */
export function withDeadline<T>(work: Promise<T>, ms: number, late: () => T | Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    let lastChance: NodeJS.Immediate | undefined;
    const timer = setTimeout(
      () => {
        lastChance = setImmediate(() => resolve(late()));
      },
      Math.max(ms, 0),
    );
    const cancel = (): void => {
      clearTimeout(timer);
      clearImmediate(lastChance);
    };
    work.then(
      (value) => {
        cancel();
        resolve(value);
      },
      (error: unknown) => {
        cancel();
        reject(error);
      },
    );
  });
}

/** Work that begins within this long of other work shares its timer, and so may be cut short by as much. */
const SHARING_MS = 50;

type Rejections = (((error: Error) => void) | undefined)[];

/** One deadline for a stream of work, without a timer for each piece. */
export class SharedDeadline {
  private open: Rejections | undefined;

  constructor(
    private readonly ms: number,
    private readonly message: string,
  ) {}

  /** Settles as `work` does, or rejects when the time is up. */
  race<T>(work: Promise<T>): Promise<T> {
    const waiting = this.open ?? this.begin();
    return new Promise((resolve, reject) => {
      const place = waiting.push(reject) - 1;
      work.then((value) => {
        // Or the value would be kept until the deadline.
        waiting[place] = undefined;
        resolve(value);
      }, reject);
    });
  }

  private begin(): Rejections {
    const waiting: Rejections = [];
    this.open = waiting;
    const close = (): void => {
      this.open = undefined;
    };
    const expire = (): void => {
      for (const reject of waiting) reject?.(new Error(this.message));
    };
    setTimeout(close, SHARING_MS).unref();
    // An answer that has already arrived is not late, so the event loop reads its sockets once more.
    setTimeout(() => setImmediate(expire), this.ms).unref();
    return waiting;
  }
}
