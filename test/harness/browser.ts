import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findChromium } from "./programs.js";

/** Real Chromium, for the tests of a file. Gives a way to open a replica's console. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: await findChromium(), args: ["--disable-quic"] });
  });
  afterAll(() => browser?.close());
  /** With `clock`, the page's time starts there, and the test can move it. */
  return async ({ listening }, { hash = "", clock, viewport } = {}) => {
    const page = await browser.newPage({ viewport });
    page.setDefaultTimeout(20_000);
    onTestFinished(() => page.close());
    const seen = { requests: [], errors: [] };
    page.on("request", (request) => seen.requests.push(request.url()));
    page.on("pageerror", (error) => seen.errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
    if (clock !== undefined) await page.clock.install({ time: clock });
    await page.goto(`http://${listening.operator}/${hash}`);
    // As on coming back to the tab, so that no test waits for a panel's next turn.
    const refresh = () => page.evaluate('document.dispatchEvent(new Event("visibilitychange"))');
    return {
      page,
      ...seen,
      section: (name) => page.getByRole("region", { name, exact: true }),
      button: (name) => page.getByRole("button", { name, exact: true }),
      dialog: page.getByRole("dialog"),
      notice: page.getByRole("status", { name: "Last action" }),
      refreshed: (locator) => expect.poll(() => refresh().then(() => locator.innerText()), { interval: 150 }),
      /** Leaves the calls of a method unanswered, as a limiter that hangs does, until the result is called. */
      async hang(method) {
        const { promise, resolve } = deferred();
        await page.route(`**/obp.limiter.v1.*/${method}`, (route) => promise.then(() => route.continue()));
        return resolve;
      },
    };
  };
}

function deferred() {
  let resolve;
  const promise = new Promise((given) => {
    resolve = given;
  });
  return { promise, resolve };
}
