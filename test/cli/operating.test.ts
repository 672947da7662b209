import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { fromBinary } from "@bufbuild/protobuf";
import { describe, expect, test } from "vitest";
import { StatusSchema } from "../../src/gen/obp/limiter/v1/operator_pb.js";
import { V7 } from "../../src/obp/generations.js";
import { runCliWith } from "../harness/files.js";
import { grpcClient } from "../harness/grpc.js";
import { send, statuses, times } from "../harness/http.js";
import { runCli } from "../harness/limiter.js";
import { freePort } from "../harness/processes.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack, useStack } from "../harness/use-stack.js";

const SHUT_OUT = ["--per-minute", "0", "--for", "1h"];
const twice = (stack, from) => async () => statuses(await times(2, () => stack.call(BANKS, { from })));

describe("penalty, explain and status", () => {
  const stack = useStack({
    replicas: 2,
    settings: { "trust.proxy": { peers: "10.1.0.0/16" }, rate_limiting_per_hour: 2 },
  });
  const cli = (...args) => stack.limiter.cli(...args);
  const json = (...args) => stack.limiter.json(...args);

  test("a penalty holds on all replicas within 1 s, shows its reason as text, and expires", async () => {
    const from = newAddress();
    await json("penalty", "add", from, "--per-minute", "0", "--for", "5s", "--reason", "\u001b[2Jscan");
    await expect.poll(twice(stack, from), { timeout: 1000 }).toEqual([429, 429]);
    expect((await cli("penalty", "list")).stdout).toContain("\\u001b[2Jscan");
    await expect.poll(twice(stack, from)).toEqual([200, 200]);
    expect((await cli("penalty", "list")).stdout).toBe("No penalties.\n");
  });

  test("a file of addresses and ranges is checked whole, and a penalty that exists is not changed in silence", async () => {
    const file = join(stack.folder, "addresses.txt");
    writeFileSync(
      file,
      "\ufeff# botnet\r\n192.0.2.1\r\n\r\n198.51.100.77/2 # cut short\r\n198.51.100.0 255.255.255.0\r\n",
    );
    expect(await cli("penalty", "add", "--file", file, ...SHUT_OUT)).toMatchObject({
      code: 1,
      stderr: `${file}:4: 198.51.100.77/2: no range starts there; if you mean 192.0.0.0/2, write that\n${file}:5: 198.51.100.0 255.255.255.0: this is not an IP address or a CIDR range\n`,
    });
    writeFileSync(file, "192.0.2.1\n198.51.100.0/24;\n2001:DB8::1");
    await json("penalty", "add", "--file", file, ...SHUT_OUT, "--dry-run");
    const { added } = await json("penalty", "add", "--file", file, ...SHUT_OUT);
    expect(added.map(({ range }) => range)).toEqual(["192.0.2.1", "198.51.100.0/24", "2001:db8::1"]);

    expect(await cli("penalty", "add", "192.0.2.1", "198.51.100.9", "--per-minute", "1", "--for", "1h")).toMatchObject({
      code: 6,
      stdout: expect.stringContaining("Penalised already"),
    });
    expect(await cli("penalty", "remove", "198.51.100.9")).toMatchObject({
      code: 6,
      stdout: expect.stringMatching(/wider range: 1\n.*\n198.51.100.0\/24/),
    });
    expect((await cli("penalty", "remove", "198.51.100.9")).code).toBe(5);
    expect((await json("penalty", "remove", "--file", file)).removed).toHaveLength(3);
  });

  test("an overlap that lets some addresses off is pointed out, whichever came first", async () => {
    const add = async (range, limit) =>
      (await json("penalty", "add", range, "--per-minute", limit, "--for", "1h")).overlapping;
    expect(await add("203.0.113.7", "9")).toEqual([]);
    expect(await add("203.0.113.0/24", "0")).toMatchObject([{ range: "203.0.113.7" }]);
    expect(await add("203.0.113.8", "9")).toMatchObject([{ range: "203.0.113.0/24" }]);
  });

  test("penalising a trusted proxy needs --force", async () => {
    for (const range of ["10.1.2.3", "10.0.0.0/8"]) {
      expect(await cli("penalty", "add", range, ...SHUT_OUT)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("--force"),
      });
    }
    expect((await json("penalty", "add", "10.1.2.3", ...SHUT_OUT, "--force")).added).toHaveLength(1);
  });

  test("explain gives the route, the caller, each window and the verdict, and counts nothing", async () => {
    const consumer = stack.consumer();
    const from = newAddress();
    const explain = (...args) =>
      json("explain", ...args, "--from", from, "--header", `DirectLogin: token=${consumer.token}`);
    await consumer.call();
    const signUp = await explain("post", "/obp/v6.0.0/users");
    expect(signUp).toMatchObject({
      route: "/obp/{version}/users",
      route_source: "builtin:7",
      address: from,
      consumer_id: consumer.id,
      verdict: "allowed",
    });
    expect(signUp.windows).toHaveLength(3 + 1 + 6);
    expect(signUp.windows).toContainEqual(
      expect.objectContaining({ subject: `consumer:${consumer.id}`, period: "hour", count: 1, limit: 2 }),
    );
    await explain("POST", "/obp/v6.0.0/signal-channels/explained/messages");
    expect(await stack.redis.keys(`${stack.name}:*${from}`)).toEqual([]);
    expect(await stack.redis.exists(`${stack.name}:channel:explained`)).toBe(0);

    expect((await consumer.call()).remaining).toBe(0);
    const { message } = await consumer.call();
    expect(await explain("GET", BANKS)).toMatchObject({ verdict: "refused", message });
    expect((await cli("explain", "GET", BANKS, "--from", "10.1.2.3")).stdout).toMatch(
      /Verdict +refused\nMessage +OBP-10062/,
    );
    expect(stack.limiter.child.stdout).not.toContain(consumer.token);
  });

  test("status shows the stores, and a settings version that follows the settings", async () => {
    const versions = () =>
      Promise.all(stack.limiters.map(async (limiter) => (await limiter.json("status")).settings_version));
    const [first, second] = await versions();
    expect(second).toBe(first);
    await stack.configure({ rate_limiting_per_day: 5 });
    expect(await versions()).not.toContain(first);
    expect((await cli("status")).stdout).toMatch(
      /Redis +ok\nMongoDB +ok\nOBP +ok\nMirror +off\n[\s\S]*Fail-opens +none since/,
    );
  });
});

test("with OBP stopped, the CLI still adds and removes a penalty, and known tokens are still limited", async () => {
  const stack = await startStack({ prepare: (stack) => ({ ...stack.syncSettings(), rate_limiting_per_hour: 1 }) });
  const consumer = stack.consumer();
  await consumer.call();
  await stack.obp.stop();
  const from = newAddress();
  await stack.limiter.json("penalty", "add", from, ...SHUT_OUT);
  expect((await stack.call(BANKS, { from })).message).toMatch(/^OBP-10062/);
  await stack.limiter.json("penalty", "remove", from);
  expect((await stack.call(BANKS, { from })).status).toBe(503);
  expect((await consumer.call()).message).toMatch(/^OBP-10018/);
  await expect
    .poll(() => stack.limiter.cli("status"))
    .toMatchObject({ code: 1, stdout: expect.stringMatching(/Mirror +failing: .*\nLast mirror +20/s) });
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

describe("access to the operator API", () => {
  const stack = useStack();
  const STATUS = "/obp.limiter.v1.OperatorService/GetStatus";
  const post = (headers) =>
    fetch(`http://${stack.limiter.listening.operator}${STATUS}`, {
      method: "POST",
      body: "{}",
      headers: { "Content-Type": "application/json", ...headers },
    });

  test("it answers JSON and gRPC on one port", async () => {
    expect(await (await post()).json()).toMatchObject({ mode: "enforce", fail_opens: { redis: 0 } });
    expect(
      fromBinary(StatusSchema, await grpcClient(stack.limiter.listening.operator).unary(STATUS, Buffer.alloc(0))).mode,
    ).toBe("enforce");
  });

  test("a request with no host is refused, and does no harm", async () => {
    const socket = connect(stack.limiter.addresses.operator).end(`POST ${STATUS} HTTP/1.0\r\n\r\n`);
    expect((await socket.toArray()).join("")).toMatch(/^HTTP\/1.1 400/);
    expect((await post()).status).toBe(200);
  });

  test("a web page on another origin cannot call it, even by a name that points at loopback", async () => {
    for (const Origin of ["https://other.example", "null", "http://127.0.0.1:1"])
      expect((await post({ Origin })).status).toBe(403);
    expect((await post({ "Content-Type": "text/plain" })).status).toBe(415);
    const rebound = { "Content-Type": "application/json", Origin: "http://bank.example" };
    expect(
      (await send(stack.limiter.addresses.operator.port, STATUS, { method: "POST", headers: rebound, body: {} }))
        .status,
    ).toBe(403);
  });

  test("with tokens it needs one, a read-only one cannot write, and the audit line names the writer", async () => {
    const tokens = [
      { name: "on-call", token: "write-0123456789ab" },
      { name: "dashboard", token: "read-0123456789abc", read_only: true },
    ];
    await stack.configure({ "operator.tokens": tokens });
    const add = (...args) => stack.limiter.cli("penalty", "add", "192.0.2.1", ...SHUT_OUT, ...args);
    expect(await add()).toMatchObject({ code: 4, stderr: expect.stringContaining("--token") });
    expect((await add("--token", "wrong")).code).toBe(4);
    expect(await add("--token", tokens[1].token)).toMatchObject({
      code: 4,
      stderr: expect.stringContaining("read-only"),
    });
    const file = join(stack.folder, "none.json");
    writeFileSync(file, "[]");
    expect((await stack.limiter.cli("records", "import", file, "--token", tokens[1].token)).code).toBe(4);
    expect((await stack.limiter.json("penalty", "list", "--token", tokens[1].token)).penalties).toEqual([]);

    expect((await add("--token", tokens[0].token)).code).toBe(0);
    expect(stack.events("audit").at(-1)).toMatchObject({ what: "penalty", by: "on-call" });
    expect(stack.limiter.child.stdout).not.toContain("0123456789ab");
  });

  test("serve will not open it beyond loopback without tokens", async () => {
    const { stderr } = await runCliWith({ "limiter.yaml": "operator.listen: 0.0.0.0:8082" }, [
      "serve",
      "--config",
      "limiter.yaml",
    ]);
    expect(stderr).toContain("operator.tokens is required");
  });

  test("a command says so when no limiter answers", async () => {
    const { code, stderr } = await runCli(["status", "--url", `127.0.0.1:${await freePort()}`]);
    expect({ code, stderr }).toEqual({ code: 3, stderr: expect.stringContaining("no operator API answers") });
  });
});

describe("doctor", () => {
  const start = async (options) => {
    const stack = await startStack({
      prepare: (stack) => stack.syncSettings(["CanReadCallLimits", "CanGetConfig", "CanGetCurrentConsumer"]),
      ...options,
    });
    const faults = async () => {
      const { code, stdout } = await stack.limiter.cli("doctor", "--json");
      return {
        code,
        found: JSON.parse(stdout)
          .findings.filter(({ result }) => result !== "ok")
          .map(({ detail, fix }) => `${detail} => ${fix}`),
      };
    };
    return { stack, faults };
  };
  const saying = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

  test("passes a sound deployment, and says what to change in one that is not", async () => {
    const redis = await forThisTest(new RedisServer()).start("--appendonly", "yes");
    const { stack, faults } = await start({ redisUrl: redis.url });
    expect(await faults()).toEqual({ code: 0, found: [] });
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);

    stack.intercept = (request) => {
      if (request.url.includes("/consumers/current")) return [404, {}];
      const answer = stack.obp.answer(request);
      answer[1]?.rate_limiters?.[0].limits.push({ scope: "newer_scope" });
      return answer;
    };
    Object.assign(stack.directory.limitersOn, { consumer: true, self_service: true });
    stack.directory.users.get("sync").roles.shift();
    await stack.redis.config("SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru");
    await stack.records.dropIndex("consumer_id_1");
    expect(await faults()).toEqual({
      code: 1,
      found: saying(
        /answers 404.* => .*upgrade OBP/,
        /OBP-20006 => grant the sync user the Role CanReadCallLimits/,
        /=> on OBP, set self_service.rate_limit.enabled=false, use_consumer_limits=false$/,
        /no route here is in newer_scope/,
        /allkeys-lru.* => set maxmemory-policy noeviction/,
        /createIndex\(\{ consumer_id: 1 \}\)/,
      ),
    });
  });

  test("in shadow mode, wants OBP's quota on and the look-ups outside it", async () => {
    const { stack, faults } = await start({ settings: { mode: "shadow" } });
    expect((await faults()).found).toEqual(saying(/nothing enforces quotas/));
    stack.directory.limitersOn.consumer = true;
    expect(await faults()).toEqual({
      code: 1,
      found: saying(/add getCurrentConsumerIdentity.* to rate_limiting.exclude_endpoints/),
    });
    stack.directory.excludedFunctions.add(V7.identityFunction);
    expect(await faults()).toEqual({ code: 0, found: [] });
  });

  test("--rollback lists what exists only here", async () => {
    const stack = await startStack({
      prepare(stack) {
        writeFileSync(join(stack.folder, "routes.yaml"), "routes: [{ path: /apply, self_service: apply }]");
        stack.directory.addRecord("obps", { day: 1 });
        return { ...stack.syncSettings(), routes_file: "routes.yaml", ipv6_prefix: 56, rate_limiting_per_day: 5 };
      },
    });
    await stack.limiter.json("records", "add", "ours", "--force", "--per-day", "1");
    await stack.limiter.json(
      "records",
      "add",
      "ended",
      "--force",
      "--per-day",
      "1",
      "--from",
      "2020-01-01",
      "--to",
      "2021-01-01",
    );
    await stack.limiter.json("penalty", "add", "192.0.2.0/24", ...SHUT_OUT);
    expect(await stack.limiter.json("doctor", "--rollback")).toMatchObject({
      records: [{ consumer_id: "ours" }],
      penalties: [{ range: "192.0.2.0/24" }],
      routes: saying(/^any \/apply: self_service apply/),
      settings: ["ipv6_prefix"],
    });
  });
});
