import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { movableClock } from "../harness/clock.js";
import { atOnce, statuses, times } from "../harness/http.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS, recordDocument } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const redis = await new RedisServer().start();
afterAll(() => redis.stop());

describe("penalties, networks and names in the operator API", () => {
  const clock = movableClock();
  const stack = useStack({ ...clock, redisUrl: redis.url, replicas: 2, settings: { "trust.proxy.enabled": true } });
  const api = async (method, body = {}, { listening } = stack.limiter) => {
    const url = `http://${listening.operator}/obp.limiter.v1.OperatorService/${method}`;
    const headers = { "content-type": "application/json" };
    return (await fetch(url, { method: "POST", headers, body: JSON.stringify(body) })).json();
  };
  const add = (range, terms, limiter) =>
    api("AddPenalties", { ranges: [range], per_minute_limit: 0, for_seconds: 600, ...terms }, limiter);
  const found = async (search) => (await api("ListPenalties", { search })).penalties.map(({ range }) => range);
  const from = (address) => stack.call(BANKS, { headers: { "X-Forwarded-For": address } });
  /** On both replicas, since Envoy takes them in turn. */
  const twice = (address) => async () => statuses(await times(2, () => from(address)));

  test("a search finds the penalties that hold an address, and those inside a range", async () => {
    for (const range of ["198.51.0.0/16", "198.51.100.0/24", "198.51.101.9"]) await add(range);
    expect(await found(" 198.51.100.7")).toEqual(["198.51.100.0/24", "198.51.0.0/16"]);
    expect(await found("198.51.101.0/24")).toEqual(["198.51.0.0/16", "198.51.101.9"]);
    expect(await found("198.52.0.1")).toEqual([]);
  });

  test("adding again renews or tightens, keeps the minute's count, and loosens only with replace", async () => {
    const both = await atOnce(2, () => add("192.0.2.1", { per_minute_limit: 5, reason: "scan" }));
    expect(both.map(({ added, changed }) => [added.length, changed.length]).sort()).toEqual([
      [0, 1],
      [1, 0],
    ]);
    await expect
      .poll(async () => (await api("GetStatus", {}, stack.limiters[1])).penalties)
      .toBe((await found("")).length);
    expect(await twice("192.0.2.1")()).toEqual([200, 200]);

    const { changed } = await add("192.0.2.1", { per_minute_limit: 2 });
    expect(changed).toMatchObject([{ per_minute_limit: 2, reason: "scan" }]);
    await api("ListPenalties", {}, stack.limiters[1]);
    expect(await twice("192.0.2.1")()).toEqual([429, 429]);
    expect(stack.events("audit")).toContainEqual(
      expect.objectContaining({
        before: expect.objectContaining({ perMinute: 5 }),
        after: expect.objectContaining({ perMinute: 2 }),
      }),
    );

    for (const terms of [{ per_minute_limit: 9 }, { per_minute_limit: 2, for_seconds: 60 }])
      expect(await add("192.0.2.1", terms)).toMatchObject({ changed: [], kept: changed });
    expect((await add("192.0.2.1", { per_minute_limit: 9, replace: true })).changed).toMatchObject([
      { per_minute_limit: 9 },
    ]);
  });

  test("very wide, private and loopback ranges need force, and the refusal says so to a program", async () => {
    for (const range of ["0.0.0.0/0", "::/0", "44.0.0.0/8", "2000::/3", "10.1.0.0/24", "127.0.0.0/8", "fd00::/64"]) {
      const refusal = await add(range);
      expect(refusal).toMatchObject({ code: "failed_precondition", details: [{ type: "obp.limiter.v1.ForceNeeded" }] });
      expect(refusal.message).toContain(range);
      expect(refusal.message).not.toContain("--force");
      expect((await add(range, { force: true, dry_run: true })).added).toHaveLength(1);
    }
    for (const range of ["10.0.0.1", "127.0.0.9", "44.0.0.0/12", "2001:db8::/32"])
      expect((await add(range, { dry_run: true })).added).toHaveLength(1);
  });

  test("in a file they are skipped and named, and adding the file again renews it", async () => {
    const file = join(stack.folder, "list.netset");
    writeFileSync(file, "# unroutable too\n172.16.0.0/12\n203.0.113.0/25\n");
    expect((await add("203.0.113.0/25")).added).toHaveLength(1);
    expect(await stack.limiter.cli("penalty", "add", "--file", file, "--per-minute", "0", "--for", "1h")).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^Renewed or changed: 1\n.*\n203.0.113.0\/25/),
      stderr: expect.stringMatching(/^Skipped: 172.16.0.0\/12 holds private.*\n.*--force/),
    });
    const { penalties, now } = await api("ListPenalties", { search: "203.0.113.1" });
    expect(Date.parse(penalties[0].expires_at) - Date.parse(now)).toBeGreaterThan(3_500_000);
    expect(await found("172.16.0.1")).toEqual([]);
  });

  test("sixty addresses with one call each show as a network, and a Consumer with no record by its name", async () => {
    const consumer = stack.consumer("Budget App");
    await consumer.call();
    await atOnce(60, (at) => from(`203.0.113.${at + 1}`));
    await expect
      .poll(async () => (await api("GetTraffic")).busiest_networks[0])
      .toMatchObject({ address: "203.0.113.0/24", estimated_calls: 60, penalised: false });
    for (const limiter of stack.limiters) {
      expect((await api("GetTraffic", {}, limiter)).busiest_consumers).toMatchObject([{ consumer_name: "Budget App" }]);
    }
    expect((await stack.limiter.cli("top")).stdout).toMatch(/NETWORKS.*\n203.0.113.0\/24 +60\n.*Budget App/s);
  });

  test("part of a name finds Consumers, with and without records, on every replica", async () => {
    const looked = stack.consumer("Family Ledger");
    await looked.call();
    await stack.records.insertOne(recordDocument("recorded", { day: 1 }, { consumer_name: "Ledger Pro" }));
    for (const limiter of stack.limiters) {
      await expect
        .poll(() => api("ListConsumers", { search: "LEDG" }, limiter))
        .toEqual({
          consumers: [
            { consumer_id: "recorded", consumer_name: "Ledger Pro", has_records: true },
            { consumer_id: looked.id, consumer_name: "Family Ledger", has_records: false },
          ],
          total: 2,
        });
    }
    expect(await stack.limiter.json("consumers", "ledg", "--limit", "1")).toMatchObject({ consumers: [{}], total: 2 });
  });

  test.each([
    [20, "192.0.2.20"],
    [-20, "192.0.2.40"],
  ])(
    "a replica whose clock is off by %d minutes makes, keeps and ends penalties by Redis's",
    async (minutes, address) => {
      const [skewed, sound] = stack.limiters;
      const before = await found("");
      await clock.set({ limiters: [skewed] }, Date.now() + minutes * 60_000);
      const { added } = await add(address, { for_seconds: 1.2 }, skewed);
      expect(Math.abs(Date.parse(added[0].created_at) - Date.now())).toBeLessThan(60_000);
      const listed = await api("ListPenalties", {}, sound);
      expect(listed.penalties.map(({ range }) => range)).toEqual([address, ...before]);
      expect(await twice(address)()).toEqual([429, 429]);
      expect(await twice("198.51.100.7")()).toEqual([429, 429]);
      await expect.poll(twice(address)).toEqual([200, 200]);
      await clock.set({ limiters: [skewed] }, Date.now());
    },
  );

  test("an emptied Redis gets its penalties back, and the loss is logged and counted", async () => {
    const before = await found("");
    expect(await stack.metric("redis_data_losses_total")).toBe(0);
    await redis.call("FLUSHALL");
    await expect.poll(() => stack.events("redis_data_lost")).toHaveLength(2);
    const restored = () => stack.events("penalties_restored").reduce((sum, event) => sum + event.restored, 0);
    await expect.poll(restored).toBe(before.length);
    expect((await found("")).sort()).toEqual(before.sort());
    expect(await stack.metric("redis_data_losses_total")).toBe(2);
  });

  test("doctor fails a Redis that does not persist, and warns of one that keeps only snapshots", async () => {
    const finding = async () => (await api("Diagnose")).findings.find(({ check }) => check === "Redis");
    expect(await finding()).toMatchObject({ result: "problem", fix: expect.stringContaining("appendonly yes") });
    await redis.call("CONFIG", "SET", "save", "3600 1");
    expect((await finding()).result).toBe("warning");
    await redis.call("CONFIG", "SET", "appendonly", "yes");
    expect((await finding()).result).toBe("ok");
  });
});
