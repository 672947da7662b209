import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { lineReader } from "../../src/replay/log-formats.js";
import { runCliWith } from "../harness/files.js";
import { atOnce, tally, times } from "../harness/http.js";
import { ROOT, runCli } from "../harness/limiter.js";
import { BANKS } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

const readEntry = lineReader("x-forwarded-for");
const USERS = "/obp/v6.0.0/users";
const refusedBy = (rows, key) => Object.fromEntries(rows.map((row) => [row[key], row.refused]));

test("traffic through real Envoy, replayed from its log, gives the same refusals", async () => {
  const consumers = [];
  const stack = await startStack({
    replicas: 2,
    settings: {
      "self_service.rate_limit.mode": "enforce",
      "trust.proxy.enabled": true,
      user_consumer_limit_anonymous_access: 6,
      rate_limiting_per_hour: 30,
    },
    prepare: async (stack) =>
      void consumers.push(
        await stack.consumerWith({ minute: 5 }, { minute: 7 }),
        await stack.consumerWith({ day: 0 }),
        stack.consumer(),
        stack.consumer(),
      ),
    editEnvoy(config, { folder }) {
      const { access_log } = config.static_resources.listeners[0].filter_chains[0].filters[0].typed_config;
      access_log.push({
        name: "default",
        typed_config: { "@type": access_log[0].typed_config["@type"], path: join(folder, "default.log") },
      });
    },
  });
  await stack.limiter.json("penalty", "add", "192.0.2.99", "--per-minute", "2", "--for", "1h");
  await expect.poll(async () => (await stack.limiters[1].json("status")).penalties).toBe(1);
  const sent = [];
  const send = async (address, path, { headers, ...options } = {}, consumer = undefined) => {
    const { status, message } = await stack.call(path, {
      ...options,
      headers: { ...headers, ...consumer?.headers, "X-Forwarded-For": address },
    });
    sent.push({ address, status, message, consumer });
  };
  await Promise.all([
    atOnce(120, (at) => send(`198.51.100.${at % 3}`, BANKS, {}, consumers[at % 3])),
    times(9, () => send("192.0.2.1", BANKS)),
    times(8, (at) => send("192.0.2.2", at % 2 ? USERS : "/obp/v6.0.0//users?x=1", { method: "POST" })),
    times(13, (at) =>
      send("192.0.2.3", "/my/logins/direct", {
        method: "POST",
        headers: { DirectLogin: `username=user${at < 8 ? "" : at},password=x` },
      }),
    ),
    times(14, (at) =>
      send("192.0.2.4", `/obp/v6.0.0/signal-channels/c${at >> 1}/messages`, { method: "POST", body: {} }, consumers[3]),
    ),
    times(5, () => send("192.0.2.99", BANKS)),
  ]);
  await stack.accessLog(sent.length);
  const refused = sent.filter(({ status }) => status === 429);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);

  const records = join(stack.folder, "records.yaml");
  writeFileSync(records, (await stack.limiter.cli("records", "export", "--all")).stdout);
  const replay = async (log) =>
    JSON.parse((await runCli(["replay", log, "--config", stack.configFile, "--records", records, "--json"])).stdout);
  const report = await replay(stack.accessLogFile);
  expect(report).toMatchObject({ calls: sent.length, refused: refused.length, in_shadow: 0, unreadable_lines: 0 });
  expect(refusedBy(report.by_address, "address")).toEqual(tally(refused.map(({ address }) => address)));
  expect(refusedBy(report.by_consumer, "consumer_id")).toEqual(
    tally(refused.flatMap(({ message }) => /consumer_id: (.*)\)/.exec(message)?.[1] ?? [])),
  );
  expect(refusedBy(report.by_limiter, "limiter")).toEqual({
    consumer: 78,
    anonymous: 3,
    self_service: 9,
    auth: 5,
    penalty: 3,
  });
  expect(refusedBy(report.by_scope, "scope")).toEqual({ signup: 5, signal_channel_create: 4 });

  await expect
    .poll(() => replay(join(stack.folder, "default.log")))
    .toMatchObject({
      formats: { envoy_default: sent.length },
      by_scope: expect.arrayContaining([expect.objectContaining({ scope: "signup", refused: 5 })]),
      by_consumer: [],
      notes: expect.arrayContaining([expect.stringContaining("names no Consumer")]),
    });
});

describe("a log in the combined format", () => {
  const line = (address, time, path = USERS, method = "POST") =>
    `${address} - - [02/Jan/2027:${time} +0100] "${method} ${path} HTTP/1.1" 201 12 "-" "curl \\"8\\""`;
  /** Five in the first minute, and two in the next. */
  const signUps = ["10:00:00", "10:00:01", "10:00:02", "10:00:03", "10:00:59", "10:01:00", "10:01:01"].map((time) =>
    line("192.0.2.1", time),
  );
  /** As the json-file driver writes them, in pieces of 16 KB. */
  const inDocker = (lines) =>
    lines
      .flatMap((text) => `${text}\n`.match(/.{1,16384}/gs))
      .map((log) => JSON.stringify({ log, stream: "stdout" }))
      .join("\n");
  const ENFORCE = "self_service.rate_limit: { mode: enforce, signup.per_ip.per_hour: 6 }";
  const replay = async (files, ...args) => {
    const { stdout, stderr } = await runCliWith({ "limiter.yaml": ENFORCE, ...files }, [
      "replay",
      ...Object.keys(files).filter((name) => name.includes("log")),
      "--config",
      "limiter.yaml",
      "--json",
      ...args,
    ]);
    expect(stderr).toBe("");
    return JSON.parse(stdout);
  };

  test("is replayed on its own clock, and the lowest limits are the lowest that refuse nobody", async () => {
    const log = [...signUps, line("192.0.2.2", "10:30:00")].join("\n");
    const report = await replay({ log });
    expect(report.by_scope).toEqual([
      {
        scope: "signup",
        refused: 3,
        in_shadow: 0,
        first: "2027-01-02T09:00:03.000Z",
        last: "2027-01-02T09:01:01.000Z",
      },
    ]);
    expect(report.lowest_limits.map(({ current, lowest }) => [current, lowest])).toEqual([
      [3, 5],
      [6, 7],
      [10, 7],
      [500, 8],
    ]);
    const refusedWith = async (lowered) => {
      const settings = report.lowest_limits.map(
        ({ setting, lowest }, at) => `${setting}: ${lowest - Number(at === lowered)}`,
      );
      return (await replay({ log, "limiter.yaml": settings.join("\n") })).in_shadow;
    };
    expect(await Promise.all([-1, 0, 1, 2, 3].map(refusedWith))).toEqual([0, 1, 1, 1, 1]);
  });

  test("reads the same with CRLF and a BOM, with CR, from Docker, gzipped, backwards, in two files, or on standard input", async () => {
    const log = `${signUps.join("\n")}\n`;
    const clean = await replay({ log });
    const halves = [0, 1].map((half) => signUps.filter((_, at) => at % 2 === half).join("\n"));
    for (const files of [
      { log: `\ufeff${signUps.join("\r\n")}\r\n\r\n` },
      { log: signUps.join("\r") },
      { log: inDocker([`${signUps[0]} ${"x".repeat(20_000)}`, ...signUps.slice(1)]) },
      { log: signUps.toReversed().join("\n") },
      { "log.1.gz": gzipSync(halves[0]), log: halves[1], "log.empty": "" },
    ]) {
      expect(await replay(files)).toEqual(clean);
    }
    const env = {
      LIMITER_SELF_SERVICE_RATE_LIMIT_MODE: "enforce",
      LIMITER_SELF_SERVICE_RATE_LIMIT_SIGNUP_PER_IP_PER_HOUR: "6",
    };
    for (const input of [log, gzipSync(log)]) {
      expect(
        JSON.parse(
          execFileSync(process.execPath, [`${ROOT}dist/cli/main.js`, "replay", "-", "--json"], { input, env }),
        ),
      ).toEqual(clean);
    }
  });

  test("longer than is held in memory keeps its order, and meets the anonymous ceiling only when asked to", async () => {
    const timeOf = (second) => new Date(second * 1000).toISOString().slice(11, 19);
    const [a, b] = [0, 1].map(() =>
      Array.from({ length: 72_000 }, (_, second) => line("192.0.2.1", timeOf(second), BANKS, "GET")).join("\n"),
    );
    expect(await replay({ "a.log": a, "b.log": b }, "--assume-anonymous")).toMatchObject({
      refused: 20 * (7200 - 1000),
      lowest_limits: [{ setting: "user_consumer_limit_anonymous_access", lowest: 7200 }],
    });
    // The day before, joined on behind.
    const joined = await runCliWith({ log: `${a}\n${b}\n${a.replaceAll("02/Jan", "01/Jan")}` }, [
      "replay",
      "log",
      "--json",
    ]);
    expect(joined.code).toBe(6);
    expect(JSON.parse(joined.stdout)).toMatchObject({
      refused: 0,
      notes: [
        expect.any(String),
        expect.stringContaining("calls have no caller"),
        expect.stringContaining("were left out"),
      ],
    });
  });

  test.each([
    ["a virtual host", "10.0.0.5:443 LINE"],
    ["kubectl's time", "2027-01-02T09:00:00.123456789Z LINE"],
    ["syslog's header", "Jan  2 09:00:00 web nginx[12]: LINE"],
    ["grep's file name", "access.log:LINE"],
    ["a user with an odd name", "LINE", (text) => text.replace("- - ", "- a [b] - c ")],
    [
      "kubectl's pod, as JSON",
      '[pod/a/envoy] {"time":"2027-01-02T09:00:00Z","method":"POST","path":"/obp/v6.0.0/users","peer":"192.0.2.1"}',
    ],
    [
      "Docker's service, in Istio's format",
      'envoy-1  | [2027-01-02T09:00:00.000Z] "POST /obp/v6.0.0/users HTTP/1.1" 201 - via_upstream - "-" 0 2 1 1 "-" "curl" "id" "bank" "10.0.0.1:80" obp 10.0.0.2:1 10.0.0.2:80 192.0.2.1:555 - default',
    ],
  ])("a line is read with %s", (_, form, edit = (text) => text) => {
    expect(readEntry(edit(form.replace("LINE", signUps[0])))).toMatchObject({
      time: Date.UTC(2027, 0, 2, 9),
      method: "POST",
      path: USERS,
      peer: "192.0.2.1",
    });
  });

  test("from behind a balancer is put down to its clients only with trust.proxy, and says so without", async () => {
    const log = [
      ...signUps.map((text, at) => `${text} "203.0.113.${at}"`),
      signUps[0].replace(/".*" 201/, '"-" 408'),
    ].join("\n");
    expect(await replay({ log })).toMatchObject({
      refused: 3,
      unreadable_lines: 0,
      notes: expect.arrayContaining([
        expect.stringMatching(/^7 calls.*set trust.proxy/),
        expect.stringMatching(/^1 lines.*no readable request/),
      ]),
    });
    expect((await replay({ log, "limiter.yaml": `${ENFORCE}\ntrust.proxy.enabled: true` })).refused).toBe(0);
  });

  test("that does not tell which address is the client's asks for its format, and is read by that", async () => {
    const log = signUps.map((text) => text.replace("192.0.2.1", "192.0.2.1, 10.0.0.8 10.0.0.9")).join("\n");
    const { code, stderr } = await runCliWith({ log }, ["replay", "log"]);
    expect(code).toBe(1);
    const [, format] = /--log-format '(.*)'/.exec(stderr);
    const settings = `${ENFORCE}\ntrust.proxy: { enabled: true, peers: 10.0.0.0/8 }`;
    const report = await replay({ log, "limiter.yaml": settings }, "--log-format", format);
    expect(refusedBy(report.by_address, "address")).toEqual({ "192.0.2.1": 3 });
  });

  test("has its unreadable lines counted and shown as text, with no query", async () => {
    const log = [
      ...signUps,
      "\u001b[2Jjunk /x?token=secret",
      line("192.0.2.1", "25:61:00"),
      "x".repeat(3_000_000),
      '{"time": 1}',
    ].join("\n");
    const { code, stdout, stderr } = await runCliWith({ log }, ["replay", "log"]);
    expect(code).toBe(0);
    expect(stdout).toMatch(
      /^7 calls from .*\n4 would be refused, 4 of them only once.*\n192.0.2.1 +4 +4 .*signup.per_ip.per_minute +3 +5 +192.0.2.1/s,
    );
    expect(stderr).toContain("Lines that could not be read: 4. The first:\n  log:8: \\u001b[2Jjunk /x?...\n");
  });

  test("that is missing, of another kind or cut short is named as the cause", async () => {
    const run = (files, name = "log") => runCliWith(files, ["replay", name]);
    expect(await run({})).toMatchObject({ code: 1, stderr: "log: there is no such file\n" });
    expect(await run({}, ".")).toMatchObject({ code: 1, stderr: ".: it is a folder, not a file\n" });
    expect(await run({ log: "hello" })).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("log:1: no line is of"),
    });
    const whole = gzipSync(Array(5000).fill(signUps.join("\n")).join("\n"));
    expect(await run({ log: whole.subarray(0, whole.length / 2) })).toMatchObject({
      code: 6,
      stderr: expect.stringContaining("log is damaged"),
    });
  });

  test("never makes the reader throw, however a line is damaged", () => {
    const lines = [
      signUps[0],
      '[2027-01-02T09:00:00.000Z] "GET / HTTP/2" 200 - 0 2 1 - "::1" "-"',
      '{"time":"2027-01-02T09:00:00Z","method":"GET","path":"/"}',
    ];
    expect(lines.map((each) => readEntry(each).time)).toEqual(Array(3).fill(Date.UTC(2027, 0, 2, 9)));
    const survives = fc.property(
      fc.constantFrom(...lines),
      fc.nat(90),
      fc.nat(9),
      fc.string({ unit: "binary" }),
      (text, at, cut, junk) => {
        expect(readEntry(text.slice(0, at) + junk + text.slice(at + cut))?.time ?? 0).not.toBeNaN();
      },
    );
    fc.assert(survives, { seed: 1, numRuns: 2000 });
  });
});
