/**
 * Settles as `work` does, or as `late` does if `ms` pass first. An answer that has already arrived is not late: after
 * a stall the event loop runs timers before it reads sockets, so the verdict waits for one more turn of it.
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
