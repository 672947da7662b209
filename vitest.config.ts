import { defineConfig } from "vitest/config";

const UNIT = "test/**/*.unit.test.ts";
/** A replica that shares its core with other tests would be overloaded by a burst, so these run alone. */
const BURSTS = "test/**/*.burst.test.ts";
const globalSetup = "test/harness/global-setup.ts";

export default defineConfig({
  test: {
    // Much of a test's time goes in waiting for programs, so four files at once suit two cores.
    maxWorkers: 4,
    // A worker then loads the libraries once, not for each file.
    isolate: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 25 } },
    projects: [
      { extends: true, test: { name: "unit", include: [UNIT], sequence: { groupOrder: 0 } } },
      {
        extends: true,
        test: {
          name: "programs",
          include: ["test/**/*.test.ts"],
          exclude: [UNIT, BURSTS, "test/soak/**"],
          globalSetup,
          sequence: { groupOrder: 1 },
        },
      },
      {
        extends: true,
        test: { name: "bursts", include: [BURSTS], globalSetup, maxWorkers: 1, sequence: { groupOrder: 2 } },
      },
    ],
  },
});
