import { chromium } from "playwright-core";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { findChromium } from "./programs.js";

/** Real Chromium, for the tests of a file. Gives a way to open a replica's console. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: await findChromium(), args: ["--disable-quic"] });
  });
  afterAll(() => browser?.close());
  return async ({ listening }) => {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    const seen = { requests: [], errors: [] };
    page.on("request", (request) => seen.requests.push(request.url()));
    page.on("pageerror", (error) => seen.errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
    await page.goto(`http://${listening.operator}/`);
    return { page, ...seen, section: (name) => page.getByRole("region", { name }) };
  };
}
