interface Lane {
  readonly waiting: { readonly share: () => number; readonly start: () => void }[];
  running: number;
}

/** Runs tasks with bounded concurrency, taking one from each sender in rotation. The caller bounds how many wait. */
export class FairQueue {
  private readonly lanes = new Map<string, Lane>();
  /** The lanes that may have a task to start, in the order in which they will be served. */
  private readonly rotation = new Set<Lane>();
  private running = 0;

  constructor(private readonly concurrency: () => number) {}

  /** `share` is how many of the sender's tasks may run at once. */
  async run<T>(sender: string, share: () => number, task: () => Promise<T>): Promise<T> {
    const lane = this.lanes.get(sender) ?? { waiting: [], running: 0 };
    this.lanes.set(sender, lane);
    await new Promise<void>((start) => {
      lane.waiting.push({ share, start });
      this.advance(lane);
    });
    try {
      return await task();
    } finally {
      this.running--;
      if (--lane.running === 0 && lane.waiting.length === 0) this.lanes.delete(sender);
      this.advance(lane);
    }
  }

  private advance(changed: Lane): void {
    this.rotation.add(changed);
    for (const lane of this.rotation) {
      if (this.running >= this.concurrency()) return;
      this.rotation.delete(lane);
      const [next] = lane.waiting;
      if (next === undefined || lane.running >= next.share()) continue;
      lane.waiting.shift();
      lane.running++;
      this.running++;
      next.start();
      this.rotation.add(lane);
    }
  }
}
