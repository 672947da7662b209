import { LRUCache } from "lru-cache";

const WINDOW_MS = 60_000;
const MAX_ADDRESSES = 50_000;

/** How much costly work each address may waste in a minute. It is this process's own, so it holds without Redis. */
export class WorkAllowance {
  private readonly spent = new LRUCache<string, { count: number }>({ max: MAX_ADDRESSES, ttl: WINDOW_MS });

  constructor(private readonly perMinute: number) {}

  isSpent(address: string): boolean {
    return (this.spent.get(address)?.count ?? 0) >= this.perMinute;
  }

  spend(address: string): void {
    const spent = this.spent.get(address);
    if (spent === undefined) this.spent.set(address, { count: 1 });
    else spent.count++;
  }
}
