// npm run test:obp -- URL
import { startVitest } from "vitest/node";
import { adminCredential } from "../../src/cli/obp-access.js";
import { origin } from "../../src/config/values.js";

const obpUrl = origin.safeParse(process.argv[2]).data;
try {
  if (obpUrl === undefined) throw new Error("give the address of a throwaway OBP: npm run test:obp -- URL");
  adminCredential(process.env);
} catch (error) {
  console.error(error.message);
  process.exit(2);
}

// Without vitest.config.ts, whose set-up starts programs that these scenarios do not need.
await startVitest("test", [], {
  config: false,
  watch: false,
  include: ["test/conformance/obp.test.ts"],
  provide: { obpUrl },
  reporters: ["verbose"],
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { requireAssertions: true },
});
