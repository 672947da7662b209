const MISTAKES: readonly (readonly [signs: RegExp, setting: string])[] = [
  [/CROSSSLOT|^MOVED |cluster support disabled|unknown command '(eval|sentinel)/i, "redis.topology"],
  [/WRONGPASS|NOAUTH|NOPERM|ACL failure/, "redis.url"],
  [/certificate|SSL routines/, "the TLS settings"],
  [/got an invalid reply/, "redis.sentinel.name"],
];

/** The error in words, if it comes of wrong settings, which no waiting will mend. */
export function mistakeBehind(error: Error | undefined): string | undefined {
  const [, setting] = MISTAKES.find(([signs]) => signs.test(error?.message ?? "")) ?? [];
  return setting && `Redis rejects ${setting}: ${error?.message.trim()}`;
}
