import { describe, expect, test } from "vitest";
import { useBrowser } from "../harness/browser.js";
import { times } from "../harness/http.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { forThisTest, startStack, useStack } from "../harness/use-stack.js";

const open = useBrowser();
const textOf = (locator) => expect.poll(() => locator.innerText());
const HTML = '<img src=x onerror="document.title=1"><b>bold</b>';

describe("the console", () => {
  const stack = useStack({ replicas: 2, settings: { rate_limiting_per_hour: 10 } });

  test("finds an abusive address, penalises it and lifts the penalty, by keyboard and with nothing from elsewhere", async () => {
    const { page, section, requests, errors } = await open(stack.limiter);
    await textOf(section("Traffic")).toContain("No calls in this time.");
    await textOf(section("Penalties")).toContain("No penalty is in force.");
    await textOf(page.getByRole("list", { name: "Health" })).toContain("Redis ok");

    const abuse = () => stack.call(BANKS, { from: "127.66.6.6" });
    await times(30, () => stack.call(BANKS, { from: newAddress() }));
    await times(50, abuse);
    const busiest = page.getByRole("list", { name: "Busiest addresses" }).getByRole("listitem").first();
    await textOf(busiest).toMatch(/^127.66.6.6\s+≥ 50/);

    const focused = () => page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.name");
    const tabTo = (name) => expect.poll(() => page.keyboard.press("Tab").then(focused)).toBe(name);
    await tabTo("Penalise 127.66.6.6");
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor();
    await tabTo("reason");
    await page.keyboard.type(`${HTML}\n`);
    await textOf(section("Penalties")).toMatch(/127.66.6.6\s+1[45] min.*Lift\s+0/s);
    await textOf(section("Penalties")).toContain(HTML);
    await expect.poll(focused).toBe("127.66.6.6 is penalised");
    await expect
      .poll(async () => (await times(4, abuse)).every(({ message }) => message?.includes("OBP-10062")))
      .toBe(true);
    await textOf(page.getByRole("list", { name: "Most refused addresses" })).toMatch(/^127.66.6.6.*penalised/s);

    await tabTo("Lift the penalty on 127.66.6.6");
    await page.keyboard.press("Enter");
    await textOf(page.getByRole("status")).toBe("The penalty on 127.66.6.6 is lifted.");
    await expect.poll(async () => (await times(4, abuse)).every(({ status }) => status === 200)).toBe(true);
    expect(stack.events("audit").map(({ why }) => why)).toEqual([HTML, "lifted in the console"]);
    expect(await page.locator("img, td b").count()).toBe(0);
    expect(errors).toEqual([]);
    expect(requests.filter((url) => !url.startsWith(page.url()))).toEqual([]);
  });

  test("shows a Consumer's use and records, with its id as text, and explains a request", async () => {
    const token = stack.directory.addToken({ consumer: stack.directory.addConsumer(HTML) });
    await stack.limiter.json("records", "add", HTML, "--force", "--id", "spring", "--per-day", "4");
    await expect.poll(async () => (await stack.limiters[1].json("records", "list")).records).toHaveLength(1);
    await times(3, () => stack.call(BANKS, { headers: { DirectLogin: `token=${token}` } }));
    const { page, section, errors } = await open(stack.limiter);
    await page.getByRole("list", { name: "Busiest Consumers" }).getByRole("button", { name: HTML }).click();
    await textOf(section("Consumer")).toMatch(/day\s+3 of 4.*spring\s+local.*4 per day/s);
    expect(await page.getByRole("meter", { name: "Use of the day" }).evaluate(({ value }) => value)).toBe(0.75);
    expect(await section("Consumer").getByRole("heading", { level: 3 }).first().innerText()).toBe(HTML);

    await page.getByLabel("Headers").fill(`DirectLogin: token=${token}`);
    await page.getByRole("button", { name: "Explain" }).click();
    await textOf(section("Explain a request")).toMatch(/Verdict\s+allowed.*Consumer <img.*3 of 4/s);
    expect(await page.locator("img").count()).toBe(0);
    expect(errors).toEqual([]);
  });

  test("lifts one penalty on a double click, though the next slides under the pointer", async () => {
    await stack.limiter.json("penalty", "add", "192.0.2.1", "192.0.2.2", "--per-minute", "0", "--for", "1h");
    const { page, section } = await open(stack.limiter);
    await page.clock.setFixedTime(Date.now());
    const lifts = section("Penalties").getByRole("button", { name: "Lift" });
    await lifts.first().click();
    await expect.poll(() => lifts.count()).toBe(1);
    await lifts.first().click();
    expect((await stack.limiter.json("penalty", "list")).total).toBe(1);
  });

  test("says why the limiter refuses what was typed", async () => {
    const { page, section } = await open(stack.limiter);
    await page.getByLabel("Id or name").fill("nobody");
    await page.keyboard.press("Enter");
    await textOf(section("Consumer").getByRole("alert")).toContain("name of a Consumer nobody");
    await page.getByRole("button", { name: "Add a penalty" }).click();
    await page.getByLabel("Address or range").fill("10.1.2.3/8");
    await page.keyboard.press("Enter");
    await textOf(page.getByRole("dialog").getByRole("alert")).toContain("if you mean 10.0.0.0/8");
    await page.keyboard.press("Escape");
    await expect.poll(() => page.getByRole("dialog").count()).toBe(0);
  });
});

test("with tokens it asks for one, and it says when Redis or the limiter is gone", async () => {
  const redis = await forThisTest(new RedisServer()).start();
  const token = "a-read-only-token-for-this-test";
  const stack = await startStack({
    redisUrl: redis.url,
    settings: { "operator.tokens": [{ name: "viewer", token, read_only: true }] },
  });
  const { page, section } = await open(stack.limiter);
  const signIn = (text) =>
    page
      .getByLabel("Operator token")
      .fill(text)
      .then(() => page.keyboard.press("Enter"));
  await signIn("wrong");
  await textOf(page.getByRole("alert")).toContain("not one of operator.tokens");
  await signIn(token);
  await page.getByRole("button", { name: "Add a penalty" }).click();
  await page.getByLabel("Address or range").fill("192.0.2.1");
  await page.keyboard.press("Enter");
  await textOf(page.getByRole("alert")).toBe("the token viewer is read-only");
  await page.keyboard.press("Escape");
  expect(await page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length")).toBe(0);

  await redis.stop();
  await textOf(page.getByRole("banner")).toContain("Redis is failing");
  await section("Traffic").getByRole("alert").waitFor();
  await stack.limiter.stop();
  await textOf(page.getByRole("banner")).toContain("The limiter does not answer.");
});
