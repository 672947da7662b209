import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { useBrowser } from "../harness/browser.js";
import { times } from "../harness/http.js";
import { askOperator } from "../harness/operator.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS, recordDocument } from "../harness/stack.js";
import { forThisTest, startStack, useStack } from "../harness/use-stack.js";

const open = useBrowser();
const textOf = (locator) => expect.poll(() => locator.innerText());
const panelOf = ({ id }) => `#consumers=${encodeURIComponent(id)}`;
const HTML = '<img src=x onerror="document.title=1"><b>bold</b>';
const PAY = "/obp/v6.0.0/payments";
const PHONE = { width: 360, height: 740 };

describe("the console", () => {
  const stack = useStack({
    settings: { rate_limiting_per_hour: 10, "groups.payments": { per_day: 5 } },
    prepare({ folder }) {
      const file = join(folder, "routes.yaml");
      writeFileSync(file, `routes: [{ method: POST, path: ${PAY}, group: payments, cost: 2 }]`);
      return { routes_file: file };
    },
  });
  const ask = (method, body) => askOperator(stack.limiter, method, body);
  const penalise = (ranges, limit = 0) => ask("AddPenalties", { ranges, per_minute_limit: limit, for_seconds: 7200 });
  const penalties = async (search) => (await ask("ListPenalties", { search })).penalties;

  test("finds an abusive address, penalises it and lifts the penalty, by keyboard and with nothing from elsewhere", async () => {
    const { page, section, dialog, notice, refreshed, requests, errors } = await open(stack.limiter);
    await textOf(section("Traffic")).toContain("No calls in this time.");
    await textOf(section("Penalties")).toContain("No penalty is in force.");
    await textOf(page.getByRole("banner")).toMatch(/an operator on loopback.*Redis ok/s);

    const abuse = () => stack.call(BANKS, { from: "127.66.6.6" });
    await Promise.all(Array.from({ length: 60 }, (_, at) => stack.call(BANKS, { from: `127.77.7.${at + 1}` })));
    await times(20, abuse);
    await refreshed(page.getByRole("list", { name: "Busiest addresses" })).toMatch(/^127.66.6.6\s+≥ 20/);
    await textOf(page.getByRole("list", { name: "Busiest networks" })).toMatch(/^127.77.7.0\/24\s+≥ 60/);

    const focused = () => page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.name");
    const tabTo = (name) => expect.poll(() => page.keyboard.press("Tab").then(focused), { interval: 1 }).toBe(name);
    await tabTo("Penalise 127.66.6.6");
    await page.keyboard.press("Enter");
    await dialog.waitFor();
    await tabTo("reason");
    await page.keyboard.insertText(HTML);
    await page.keyboard.press("Enter");
    await textOf(section("Penalties")).toMatch(/127.66.6.6\s+0\s+1[45] min/);
    await textOf(section("Penalties")).toContain(HTML);
    await expect.poll(focused).toBe("Change how 127.66.6.6 is penalised");
    expect((await abuse()).message).toContain("OBP-10062");

    await tabTo("Lift the penalty on 127.66.6.6");
    await page.keyboard.press("Enter");
    await textOf(notice).toBe("The penalty on 127.66.6.6 is lifted.");
    expect((await abuse()).status).toBe(200);
    expect(stack.events("audit").map(({ why }) => why)).toEqual([HTML, "lifted in the console"]);
    expect(await page.locator("img").count()).toBe(0);
    expect(errors).toEqual([]);
    expect(requests.filter((url) => !url.startsWith(page.url()))).toEqual([]);
  });

  test("finds the range that blocks an address, gives time left by the limiter's clock, and drops no Lift", async () => {
    await penalise(["198.51.100.0/24", "192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"]);
    const { page, section, button, refreshed } = await open(stack.limiter, { clock: "2040-01-01" });
    await page.getByLabel("Search penalties").fill("198.51.100.7");
    await textOf(section("Penalties")).toMatch(/Actions\s+198.51.100.0\/24\s+0\s+(2 h|1 h 59 min)[^/]*$/);

    await page.getByLabel("Search penalties").fill("");
    await button("Lift the penalty on 192.0.2.4").waitFor();
    // However slow the machine, all that follows happens within one second.
    await page.clock.pauseAt("2040-01-01T00:05Z");
    await refreshed(section("Penalties")).not.toContain("Not updated");
    await section("Penalties").getByRole("button", { name: "Lift" }).first().dblclick();
    await refreshed(section("Penalties")).toContain("ended");
    // No other row has slid under the pointer.
    await page.mouse.down().then(() => page.mouse.up());
    const [kept, ...others] = (await penalties()).map(({ range }) => range);
    expect(others).toHaveLength(3);
    for (const range of others) await button(`Lift the penalty on ${range}`).click();
    await expect.poll(() => penalties()).toMatchObject([{ range: kept }]);
  });

  test("tightens a penalty once on a double click, and asks before it loosens one or takes a risk", async () => {
    const [before] = (await penalise(["203.0.113.9"], 10)).added;
    const { page, button, dialog, notice, requests } = await open(stack.limiter);
    const submit = dialog.getByRole("button", { name: "Penalise" });
    await button("Change the penalty on 203.0.113.9").click();
    // However it is spelt, it keeps its end.
    await dialog.getByLabel("Address or range").fill("203.0.113.9/32");
    await dialog.getByLabel("Calls a minute").fill("2");
    await submit.dblclick();
    await textOf(notice).toContain("203.0.113.9 is penalised: 2 calls a minute");
    expect(requests.filter((url) => url.endsWith("AddPenalties"))).toHaveLength(1);
    const [after] = await penalties("203.0.113.9");
    expect(Math.abs(Date.parse(after.expires_at) - Date.parse(before.expires_at))).toBeLessThan(10_000);

    await button("Change the penalty on 203.0.113.9").click();
    await dialog.getByLabel("Calls a minute").fill("50");
    await submit.click();
    await textOf(dialog).toContain("has a stricter or longer penalty: 2 calls a minute");
    await dialog.getByLabel("Replace it").check();
    await submit.click();
    await textOf(notice).toContain("50 calls a minute");

    await button("Add a penalty").click();
    const enter = (range) =>
      dialog
        .getByLabel("Address or range")
        .fill(range)
        .then(() => page.keyboard.press("Enter"));
    await enter("10.1.2.3/8");
    await textOf(dialog.getByRole("alert")).toContain("if you mean 10.0.0.0/8");
    await enter("10.0.0.0/8");
    await dialog.getByLabel("Penalise it anyway").check();
    // Consent is to one range only.
    await enter("10.9.0.0/16");
    await textOf(dialog.getByRole("alert")).toBe("10.9.0.0/16 holds private addresses, which may be the bank's own.");
    expect(await penalties("10.0.0.0/8")).toEqual([]);
    await page.keyboard.press("Space");
    await submit.click();
    await textOf(notice).toContain("10.9.0.0/16 is penalised");
  });

  test("finds a Consumer by part of its name, with its active record first, and suspends, sets and restores it", async () => {
    const app = stack.consumer(`${HTML} Budget App`);
    const ended = Array.from({ length: 30 }, () => recordDocument(app.id, { day: 1 }, { to_date: new Date("2021") }));
    await stack.records.insertMany([...ended, recordDocument(app.id, { day: 8 })]);
    await expect.poll(async () => (await ask("GetLimits", { consumer: app.id })).limits.day).toBe(8);
    await times(2, () => app.call());
    await stack.call(PAY, { method: "POST", headers: app.headers });

    const { page, section, button, dialog, notice, errors } = await open(stack.limiter, { hash: "#consumers" });
    await page.getByLabel("Name or id").fill("udget a");
    await page.keyboard.press("Enter");
    const panel = section(`${HTML} Budget App`);
    await textOf(panel).toMatch(/Quota.*day\s+4 of 8.*Group payments.*day\s+2 of 5/s);
    await textOf(section("Records")).toMatch(/Id\s+8 per day\s+active.*ended.*4 of 31/s);
    const confirm = (verb) => dialog.getByRole("button", { name: verb }).click();

    await button("Set limits").click();
    await dialog.getByRole("combobox", { name: "Of" }).selectOption("payments");
    await dialog.getByLabel("Per day").fill("3");
    await confirm("Set limits");
    await textOf(notice).toContain("per day from 5 to 3");
    await textOf(panel).toMatch(/3 per day in payments.*2 of 3\s+override/s);
    expect((await stack.call(PAY, { method: "POST", headers: app.headers })).status).toBe(429);

    await button("Suspend").click();
    await dialog.getByLabel("Reason").fill(HTML);
    await confirm("Suspend");
    await textOf(panel).toMatch(/Suspended\..*Suspension.*it is restored\s+<img/s);
    expect((await app.call()).status).toBe(429);
    await textOf(section("Records")).toMatch(/Id\s+8 per day\s+active/);

    await button("Restore: Suspension").click();
    await textOf(dialog).toContain("per day from 0 to 8");
    await confirm("Restore");
    await textOf(notice).toMatch(/^The suspension is removed.*an override of the group payments\.$/);
    expect((await app.call()).status).toBe(200);
    expect(await page.locator("img").count()).toBe(0);
    expect(errors).toEqual([]);

    await page.goto(page.url().replace(app.id, "misspelt"));
    await textOf(section("misspelt")).toContain("Check the spelling.");
    await button("Suspend").click();
    await confirm("Suspend");
    await dialog.getByLabel("This is the Consumer's id").check();
    await confirm("Suspend");
    await textOf(section("misspelt")).toContain("Suspended.");
  });

  test("lists who is near a limit, and charts its use with what was lost, at a phone's width", async () => {
    const name = `Invoice Sync ${"x".repeat(80)}`;
    const app = stack.consumer(name);
    await ask("SetLimits", { consumer: app.id, limits: { hour: 3, day: 4 }, reason: "y".repeat(200) });
    await times(5, () => app.call());
    const { page, section, button, refreshed, errors } = await open(stack.limiter, { viewport: PHONE });
    const width = () => page.evaluate("document.documentElement.scrollWidth");
    await refreshed(section("Near a limit")).toMatch(/Invoice Sync x+\s+100%\s+3 of 3 per hour\s+has run out/);
    // It has no record to give its name.
    await refreshed(page.getByRole("list", { name: "Busiest Consumers" })).toContain(name);
    expect(await width()).toBe(PHONE.width);

    await section("Near a limit").getByRole("link", { name }).click();
    const usage = section("Usage");
    // The history began only when the stack did.
    await textOf(usage).toMatch(/Served\s+≥ 3\s+Refused\s+≥ 2.*limit per day: .*4.*no replica was keeping usage/s);
    await refreshed(section("Refusals")).toMatch(/3 per hour\s+2/);
    await button("By hour").click();
    await textOf(usage).toMatch(/Calls in each hour.*limit per hour: .*3/s);
    const [download] = await Promise.all([page.waitForEvent("download"), button("Download CSV").click()]);
    const csv = `${await buffer(await download.createReadStream())}`;
    expect(csv).toMatch(/^\ufeffconsumer_id,consumer_name,period,group,served,refused/);
    expect(csv).toMatch(new RegExp(`${app.id},${name},[^,]+T[^,]+,,3,2,`));

    await button("Earlier").click();
    await textOf(usage).toMatch(/Served\s+unknown\s+Refused\s+unknown/);
    expect(await usage.locator(".chart .incomplete").count()).toBe(24);
    await usage.getByText("Show as a table").click();
    await textOf(usage.getByRole("table")).toMatch(/00:00\s+unknown\s+unknown/);
    expect(await width()).toBe(PHONE.width);
    expect(errors).toEqual([]);
  });

  test("never shows an old answer as the new one, nor as live when the limiter hangs", async () => {
    const app = await stack.consumerWith({ hour: 2 });
    await expect.poll(async () => (await ask("GetLimits", { consumer: app.id })).limits.hour).toBe(2);
    await times(2, () => app.call());
    const { page, section, button, hang, refreshed } = await open(stack.limiter, { clock: "2040-01-01" });
    await textOf(section("Traffic")).toContain("Allowed");
    const answerTraffic = await hang("GetTraffic");
    await button("1 min").click();
    await textOf(section("Traffic")).toMatch(/15 min\s+Loading…$/);
    await page.clock.fastForward(10_000);
    await textOf(section("Traffic").getByRole("alert")).toBe("The limiter does not answer.");
    answerTraffic();
    await refreshed(section("Traffic")).toMatch(/15 min\s+Allowed/);

    await page.goto(page.url() + panelOf(app));
    const panel = page.getByRole("region").filter({ hasText: "Group payments" });
    await textOf(panel).toMatch(/2 of 2\s+(1 h|59 min)/);
    await textOf(section("Records")).toContain("active");
    const answer = await hang("*");
    const states = () => page.locator(".answer").evaluateAll((all) => all.map(({ dataset }) => dataset.state));
    await expect.poll(() => page.clock.runFor(1000).then(states)).toEqual(Array(5).fill("stale"));
    const stale = await panel.innerText();
    const [, since] = /Not updated since (.{19}) UTC/.exec(stale);
    expect(Math.abs(Date.parse(`${since}Z`) - Date.now())).toBeLessThan(60_000);
    expect(stale).not.toMatch(/2 of 2\s+\d/);
    await page.clock.fastForward(10_000);
    await textOf(panel).toContain("The limiter does not answer.");
    answer();
    await refreshed(page.locator("body")).not.toMatch(/Not updated|does not answer/);
  });

  test("explains with the real call's verdict, a body and a Consumer's name, and keeps no old explanation", async () => {
    await penalise(["127.55.5.5"]);
    await stack.configure({ mode: "shadow" });
    onTestFinished(() => stack.configure({}));
    const { page, section, button, hang } = await open(stack.limiter, { hash: "#explain" });
    const explain = section("Explain a request");
    await page.getByLabel("From address").fill("127.55.5.5");
    await button("Explain").click();
    await textOf(explain).toMatch(/Verdict\s+refused\s+Message\s+OBP-10062/);
    expect((await stack.call(BANKS, { from: "127.55.5.5" })).status).toBe(429);

    const answer = await hang("Explain");
    await button("Explain").click();
    await textOf(explain).toMatch(/Explain\s+Loading…$/);
    answer();

    const app = stack.consumer("Loan Checker");
    await app.call();
    await page.getByLabel("From address").fill("127.55.5.6");
    await page.getByLabel("As Consumer").fill("Loan Checker");
    await textOf(explain).not.toContain("Verdict");
    await button("Explain").click();
    await textOf(explain).toMatch(new RegExp(`Verdict\\s+allowed.*Consumer ${app.id}.*1 of 10`, "s"));
    await page.goto(page.url().replace("#explain", panelOf(app)));
    await textOf(section("Loan Checker")).toContain("The mode is shadow, so calls over these limits are still served.");
    await page.goBack();

    await stack.configure({ "auth.rate_limit.per_user.per_minute": 1, user_consumer_limit_anonymous_access: 1 });
    const path = "/obp/v6.0.0/users/verify-credentials";
    const login = { username: randomUUID(), password: "wrong", provider: "local" };
    await stack.call(path, { method: "POST", headers: app.headers, body: login });
    await page.getByLabel("Method").selectOption("POST");
    await page.getByLabel("Path").fill(path);
    await button("Explain").click();
    await textOf(explain).toMatch(/Verdict\s+allowed.*names its account in the body/s);
    await page.getByLabel("Body").fill(JSON.stringify(login));
    await button("Explain").click();
    await textOf(explain).toMatch(/Verdict\s+refused/);

    const rejected = () => stack.call(BANKS, { from: "127.55.5.6", headers: { DirectLogin: "token=wrong" } });
    expect((await times(2, rejected)).map(({ status }) => status)).toEqual([401, 401]);
    await page.getByLabel("Method").selectOption("GET");
    await page.getByLabel("Path").fill(BANKS);
    await page.getByLabel("As Consumer").clear();
    await page.getByLabel("Headers").fill("DirectLogin: token=wrong");
    await button("Explain").click();
    await textOf(explain).toMatch(/Verdict\s+refused, with status 401\s+Message\s+OBP's own rejection/);
  });
});

test("with tokens it says who is signed in and what they cannot do, and when Redis or the limiter is gone", async () => {
  const redis = await forThisTest(new RedisServer()).start();
  const token = "a-read-only-token-for-this-test";
  const stack = await startStack({
    redisUrl: redis.url,
    settings: { rate_limiting_per_hour: 2, "operator.tokens": [{ name: "viewer", token, read_only: true }] },
  });
  const app = stack.consumer("Budget App");
  await times(2, () => app.call());
  const { page, section, button, refreshed } = await open(stack.limiter);
  const banner = page.getByRole("banner");
  const signIn = async (text) => {
    await page.getByLabel("Operator token").fill(text);
    await page.keyboard.press("Enter");
  };
  await signIn("wrong");
  await textOf(page.getByRole("alert")).toContain("not one of operator.tokens");
  await signIn(token);
  await textOf(banner).toMatch(/Signed in as viewer\s+read-only/);
  expect(await button("Add a penalty").isDisabled()).toBe(true);
  expect(await page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length")).toBe(0);
  await button("Sign out").click();
  await textOf(page.locator("body")).toMatch(/^obp-limiter\s+Sign in\s+Operator token\s+Sign in\s+Use one of/);

  await page.goto(page.url() + panelOf(app));
  await signIn(token);
  const panel = section("Budget App");
  await textOf(panel).toContain("2 of 2");
  expect([await button("Suspend").isDisabled(), await button("Set limits").isDisabled()]).toEqual([true, true]);

  await redis.stop();
  await refreshed(banner).toContain("Redis is failing");
  await refreshed(panel).toMatch(/Redis is down, so the counts are unknown.*hour\s+unknown of 2/s);
  expect(await panel.innerText()).not.toMatch(/spelling|taken as an id/);
  await page.getByRole("link", { name: "Explain" }).click();
  await button("Explain").click();
  await textOf(section("Explain a request")).toMatch(/Fail-open\s+Redis is down/);

  await redis.start();
  await page.getByRole("link", { name: "Overview" }).click();
  await refreshed(section("Traffic")).toMatch(/Calls are missing.*Allowed\s+unknown/s);
  expect(await section("Traffic").innerText()).not.toMatch(/No calls|Nobody/);
  await refreshed(banner).toContain("Redis ok");
  await refreshed(section("Near a limit")).toMatch(/^Near a limit\s+No Consumer/);
  await redis.stop();
  // With no refresh, and well before this panel's own next turn.
  await expect.poll(() => section("Near a limit").innerText(), { timeout: 10_000 }).toContain("Not updated since");

  await page.goto(page.url().replace("#overview", panelOf(app)));
  await textOf(page.getByRole("main")).toContain("unknown of 2");
  await stack.limiter.stop();
  await refreshed(banner).toMatch(/Not updated since .* The limiter does not answer\./);
  await textOf(page.getByRole("main")).toMatch(/Not updated since .*unknown of 2/s);
});
