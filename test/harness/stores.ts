import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { inject, onTestFinished } from "vitest";
import { Outage } from "../../src/base/outage.js";
import { RedisConnection } from "../../src/stores/redis/connection.js";

/** A connection to the shared Redis, for the current test. */
export async function redisConnection(settings = {}) {
  const defaults = {
    url: inject("redisUrl"),
    topology: "standalone",
    otherNodes: [],
    sentinel: {},
    keyPrefix: `${randomUUID()}:`,
    timeoutMs: 5000,
  };
  const redis = new RedisConnection(
    { ...defaults, ...settings },
    new Outage("Redis", pino({ level: "silent" })),
    () => {},
  );
  onTestFinished(() => redis.close());
  await redis.topology.firstAttempt;
  return redis;
}

export const penaltyOn = (range, perMinute, forMs = 3_600_000) => ({
  range,
  perMinute,
  reason: "a test",
  createdBy: "a test",
  createdAt: Date.now(),
  expiresAt: Date.now() + forMs,
});
