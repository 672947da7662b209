import { afterAll, afterEach, beforeAll, expect, inject, onTestFinished } from "vitest";
import { Stack } from "./stack.js";

export const NO_FAIL_OPENS = { ours: 0, envoys: 0 };

const onSharedServers = (options) => ({ redisUrl: inject("redisUrl"), mongoUrl: inject("mongoUrl"), ...options });

/** One stack for a group of tests of normal running. Fail-open hides bugs, so any fail-open fails the test. */
export function useStack(options = {}) {
  const stack = new Stack();
  beforeAll(() => stack.start(onSharedServers(options)));
  afterEach(async () => {
    stack.intercept = undefined;
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  });
  afterAll(() => stack.stop());
  return stack;
}

/** A stack for the current test alone, which says for itself what may fail open. */
export function startStack(options = {}) {
  const stack = new Stack();
  onTestFinished(() => stack.stop());
  return stack.start(onSharedServers(options));
}

/** Stops `server` when the current test ends. */
export function forThisTest(server) {
  onTestFinished(() => server.stop());
  return server;
}
