import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

export default defineConfig({
  test: {
    ...base.test,
    include: ["test/soak/*.test.ts"],
    projects: undefined,
    globalSetup: "test/harness/global-setup.ts",
    maxWorkers: 1,
    testTimeout: 900_000,
    reporters: ["verbose"],
  },
});
