import { describe, expect, test } from "vitest";
import { V6, V7 } from "../../src/obp/generations.js";
import { listConsumers, readFeed } from "../../src/obp/records-feed.js";
import { EmbeddedRecords } from "../../src/stores/records/embedded-records.js";
import { Mirror } from "../../src/stores/records/mirror.js";
import { blockedByZero, planMirror } from "../../src/stores/records/mirror-plan.js";
import { ObpRecords } from "../../src/stores/records/obp-records.js";
import { keyFor } from "../../src/stores/records/record-documents.js";
import { RecordView } from "../../src/stores/records/record-view.js";
import { readRecord } from "../../src/stores/records/stored-record.js";

const item = (id, day) => ({
  rate_limiting_id: id,
  from_date: "2020-01-01",
  to_date: "2100-01-01",
  per_day_call_limit: day,
});
const record = (id, consumer_id, day, fields = {}) =>
  readRecord({ ...item(id, day), consumer_id, source: "obp", ...fields });
const local = (id, consumerId, day, fields = {}) => record(id, consumerId, day, { source: "local", ...fields });
const put = (after, key = keyFor(after)) => ({ key, before: undefined, after });
const days = (view, consumerId) => view.of(consumerId)?.map(({ limits }) => limits.day);

async function viewOf(...records) {
  const view = new RecordView(() => {});
  view.loaded = true;
  await view.apply(records.map((each) => put(each)));
  return view;
}

describe("the view", () => {
  test("says nothing until it has loaded, and with OBP's records alone speaks only of their Consumers", async () => {
    const view = await viewOf(record("a", "A", 1));
    view.loaded = false;
    expect(view.of("A")).toBeUndefined();
    view.hasObpRecords = true;
    expect([days(view, "A"), view.of("B")]).toEqual([[1], undefined]);
    view.loaded = true;
    expect(view.of("B")).toEqual([]);
  });

  test("gives a Consumer the same list until its own records change", async () => {
    const view = await viewOf(record("a", "A", 1), record("b", "B", 2));
    const [a, b] = [view.of("A"), view.of("B")];
    await view.apply([put(record("b", "B", 3))]);
    expect(view.of("A")).toBe(a);
    expect([b[0].limits.day, days(view, "B")]).toEqual([2, [3]]);
  });

  test("shows no call half of a Consumer's changes", async () => {
    const view = await viewOf();
    const others = Array.from({ length: 600 }, (_, at) => put(record(`r${at}`, `C${at}`, 1)));
    const applied = view.apply([put(record("a", "A", 0)), ...others, put(record("b", "A", 5))]);
    while (view.of("A").length === 0) await new Promise(setImmediate);
    expect(days(view, "A")).toEqual([0, 5]);
    await applied;
  });

  test("agrees with a plain list of documents, whatever their keys, ids and owners", async () => {
    let seed = 7;
    const pick = (choices) => {
      seed = (seed * 48_271) % 2_147_483_647;
      return choices[seed % choices.length];
    };
    const ids = ["x", "y:1", 'z"'];
    const keys = [
      '"theirs"',
      '{"$oid":"1"}',
      ...ids.flatMap((id) => ["obp", "local"].map((source) => keyFor({ id, source }))),
    ];
    const view = await viewOf();
    const documents = new Map();
    for (let step = 1; step <= 400; step++) {
      const key = pick(keys);
      const made = pick([record, local])(pick(ids), pick(["A", "B"]), step, { updated_at: new Date(step) });
      const after = pick([made, made, undefined]);
      await view.apply([{ key, before: documents.get(key), after }]);
      documents.set(key, after);

      const all = [...documents.values()].filter(Boolean);
      const rank = ({ source, updatedAt }) => updatedAt + (source === "obp" ? 1e6 : 0);
      const counted = all.filter((one) => all.every((other) => other.id !== one.id || rank(other) <= rank(one)));
      expect(keys.map((each) => view.stored.get(each))).toEqual(keys.map((each) => documents.get(each)));
      expect(view.stored.size).toBe(all.length);
      expect(new Set(view)).toEqual(new Set(counted));
      expect(new Set(view.of("A"))).toEqual(new Set(counted.filter(({ consumerId }) => consumerId === "A")));
    }
  });
});

describe("the mirror's plan", () => {
  const planned = async (view, records, { whole = () => true, unreadable = [], overtaken = [] } = {}) => {
    const byId = new Map([...records.map((each) => [each.id, each]), ...unreadable.map((id) => [id, undefined])]);
    const changes = await planMirror(view, view, { records: byId, isWholeFor: whole }, new Set(overtaken));
    return changes.map(({ key, after }) => [JSON.parse(key), after?.limits.day]);
  };

  test("has only what differs, deletions last, and no local record", async () => {
    const view = await viewOf(
      record("gone", "A", 1),
      record("same", "A", 2),
      record("edited", "A", 3),
      local("ours", "A", 4),
    );
    expect(await planned(view, [record("same", "A", 2), record("edited", "A", 0), record("new", "B", 5)])).toEqual([
      ["obp:edited", 0],
      ["obp:new", 5],
      ["obp:gone", undefined],
    ]);
  });

  test("keeps an unreadable record, and those of a Consumer that OBP did not answer for", async () => {
    const view = await viewOf(record("a", "A", 1), record("b", "B", 2));
    expect(await planned(view, [], { unreadable: ["a"], whole: (id) => id === "A" })).toEqual([]);
  });

  test("neither adds, edits, moves nor deletes a record of a Consumer that was fetched later", async () => {
    const view = await viewOf(record("edited", "A", 0), record("added", "A", 1), record("moved", "A", 2));
    const stale = [record("edited", "A", 9), record("deleted", "A", 9), record("moved", "B", 9)];
    expect(await planned(view, stale, { overtaken: ["A"] })).toEqual([]);
  });

  test("replaces a copy of OBP's record that lies under another key", async () => {
    const view = await viewOf();
    await view.apply([put(record("a", "A", 1), '"stray"')]);
    expect(await planned(view, [record("a", "A", 1)])).toEqual([
      ["obp:a", 1],
      ["stray", undefined],
    ]);
  });

  test("a 0 blocks unless another record grants calls in that period, or it has ended", async () => {
    const view = await viewOf(
      record("a", "blocked", 0),
      record("b", "granted", 0),
      local("c", "granted", 5),
      record("d", "ended", 0, { to_date: "2021-01-01" }),
      record("e", "later", 0, { from_date: "2090-01-01" }),
      local("f", "ours", 0),
    );
    expect(await blockedByZero(view, view, Date.UTC(2027, 0))).toEqual(["blocked", "later"]);
  });
});

/** A session whose answers come a few bytes at a time. */
const sessionOf = (answer) => ({
  open: async () => {},
  howToGrant: (role) => `grant ${role}`,
  async get(path, { onChunk }) {
    const [status, json] = await answer(path);
    const body = Buffer.from(typeof json === "string" ? json : JSON.stringify(json));
    if (status === 200) for (let at = 0; at < body.length; at += 37) await onChunk(body.subarray(at, at + 37));
    return { status, headers: [], body };
  },
});

describe("OBP's lists", () => {
  test("are read whole, also where a chunk ends inside a character", async () => {
    const rate_limits = [{ consumer_name: "Zoë 銀行 🏦".repeat(40), nested: [1] }, {}];
    const read = [];
    await readFeed(
      sessionOf(() => [200, { other: [1], rate_limits }]),
      (each) => read.push(each),
    );
    expect(read).toEqual(rate_limits);
  });

  test.each([
    "",
    "{}",
    "[]",
    '{"consumers": {}}',
    '{"consumers": []',
    '{"consumers": [{"consumer_key": SECRET',
    "<html>",
  ])("%j is no list, and is not quoted", (text) =>
    expect(listConsumers(sessionOf(() => [200, text]))).rejects.toThrow(/^GET \S+ gave no whole consumers list$/),
  );
});

describe("the mirror", () => {
  /** A v6 with pages of two. `limits` has each Consumer's records, and `before` may delay or replace an answer. */
  async function start(limits) {
    const view = await viewOf();
    const obp = { limits, listed: Object.keys(limits), generation: V6, now: 0, calls: [], warnings: [], before() {} };
    const session = sessionOf(async (path) => {
      const id = /consumers\/(.*?)\//.exec(path)?.[1];
      const offset = Number(/offset=(\d+)/.exec(path)?.[1]);
      const page = obp.listed.slice(offset, offset + 2).map((consumer_id) => ({ consumer_id, consumer_key: "SECRET" }));
      const rate_limits = Object.entries(limits).flatMap(([consumer_id, items]) =>
        items.map((each) => ({ ...each, consumer_id })),
      );
      const body = JSON.stringify({ consumers: page, limits: limits[id], rate_limits });
      obp.calls.push(id ?? "list");
      return (await obp.before(id, offset)) ?? (id && !limits[id] ? [404, "OBP-30019"] : [200, body]);
    });
    const store = new EmbeddedRecords(view, () => obp.now);
    const mirror = new Mirror({
      obp: new ObpRecords(session, { detect: async () => obp.generation }, view, () => {}),
      store,
      write: (changes) => store.write(changes),
      restPerPoll: 9,
      log: { info() {}, warn: (fields) => obp.warnings.push(fields) },
      now: () => obp.now,
    });
    await mirror.poll(0);
    return { obp, view, mirror };
  }
  const three = () => ({ A: [item("a", 1)], B: [item("b", 2)], C: [item("c", 3)] });

  test("walks every page, and keeps no consumer key", async () => {
    const { view } = await start(three());
    expect([...view].map(({ consumerId }) => consumerId).sort()).toEqual(["A", "B", "C"]);
    expect(JSON.stringify([...view])).not.toContain("SECRET");
  });

  test("still follows a Consumer that the list leaves out, until OBP says that there is no such Consumer", async () => {
    const { obp, view, mirror } = await start(three());
    obp.listed = ["A"];
    obp.limits.B = [item("b", 7)];
    delete obp.limits.C;
    await mirror.poll(0);
    expect([days(view, "B"), days(view, "C")]).toEqual([[7], []]);
  });

  test("deletes nothing when a page fails", async () => {
    const { obp, view, mirror } = await start(three());
    obp.before = (_, offset) => (offset === 2 ? [500, {}] : undefined);
    await expect(mirror.poll(0)).rejects.toThrow("status 500");
    expect(view.stored.size).toBe(3);
  });

  test("goes round a Consumer that OBP fails on, and asks for that one again", async () => {
    const { obp, view, mirror } = await start(three());
    Object.assign(obp.limits, { A: [], C: [] });
    obp.before = (id) => (id === "A" ? [500, {}] : undefined);
    await mirror.poll(0);
    expect([days(view, "A"), days(view, "C")]).toEqual([[1], []]);
    Object.assign(obp, { calls: [], before() {} });
    await mirror.retry();
    expect([days(view, "A"), obp.calls]).toEqual([[], ["A"]]);
  });

  test("has two calls at OBP at once, and stops when OBP is in trouble", async () => {
    const { obp, mirror } = await start(Object.fromEntries(Array.from({ length: 30 }, (_, at) => [`c${at}`, []])));
    obp.calls = [];
    obp.before = async (id) => id && [503, {}];
    await expect(mirror.poll(0)).rejects.toThrow("status 503");
    expect(obp.calls.filter((call) => call !== "list")).toHaveLength(2);
  });

  test("rests nine times as long as a poll took, even when a poll is asked for", async () => {
    const { obp, mirror } = await start(three());
    obp.before = (id) => {
      if (id === "A") obp.now += 10_000;
    };
    await mirror.poll(0);
    mirror.pollSoon();
    obp.now += 89_999;
    expect(await mirror.poll(30_000)).toBe(false);
    obp.now += 1;
    expect(await mirror.poll(30_000)).toBe(true);
  });

  test("after writes it fetches that Consumer alone, and writes that come together share a fetch", async () => {
    const { obp, view, mirror } = await start(three());
    obp.calls = [];
    obp.limits.B = [item("b2", 8)];
    await Promise.all(Array.from({ length: 50 }, () => mirror.catchUp("B")));
    expect([days(view, "B"), obp.calls, view.stored.size]).toEqual([[8], ["B"], 3]);
  });

  test.each([
    ["walk", (mirror) => mirror.poll(0), (mirror) => mirror.catchUp("A")],
    ["fetch", (mirror) => mirror.catchUp("A"), (mirror) => mirror.catchUp("A")],
    ["fetch, which a walk overtakes,", (mirror) => mirror.catchUp("A"), (mirror) => mirror.poll(0)],
  ])("a slow %s never undoes a newer answer", async (_, slow, quick) => {
    const { obp, view, mirror } = await start(three());
    const held = [];
    obp.before = (id) => (id === "A" && held.length === 0 ? new Promise((release) => held.push(release)) : undefined);
    const slowly = slow(mirror);
    await expect.poll(() => held, { interval: 1 }).toHaveLength(1);
    obp.limits.A = [item("a2", 9)];
    await quick(mirror);
    held[0]();
    await slowly;
    expect(days(view, "A")).toEqual([9]);
  });

  test("reads a 0 as no limit on v6, and names once the Consumers that an upgrade blocks", async () => {
    const { obp, view, mirror } = await start({ A: [item("a", "0")], B: [item("b", "0"), item("b2", "4")] });
    expect(days(view, "A")).toEqual([-1]);
    obp.generation = V7;
    await mirror.poll(0);
    await mirror.poll(0);
    expect(days(view, "A")).toEqual([0]);
    expect(obp.warnings).toEqual([{ event: "zero_now_blocks", consumers: ["A"], count: 1 }]);
  });
});
