import { create, toBinary } from "@bufbuild/protobuf";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { PublishRequestSchema } from "../../src/gen/obp/signal/signal_pb.js";
import { grpcClient } from "../harness/grpc.js";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack, useStack } from "../harness/use-stack.js";

const ENFORCE = { "self_service.rate_limit.mode": "enforce" };
const SIGNUP = "/obp/v6.0.0/users";
const LOOKUP = "/obp/v4.0.0/account/check/scheme/iban";
const under = (scope, settings) => ({ self_service: { rate_limit: { [scope]: settings } } });

describe("self-service scopes", () => {
  const stack = useStack({ replicas: 2 });
  const post = (path, from, options) => stack.call(path, { method: "POST", from, ...options });

  test.each([
    ["POST", "users", "signup", 3],
    ["POST", "users/email-validation", "signup", 3],
    ["POST", "banks/b1/user-invitations", "signup", 3],
    ["POST", "users/password-reset-url", "password_reset", 3],
    ["POST", "users/password", "password_reset", 3],
    ["POST", "consumer/consent-requests", "consent_request", 10],
    ["POST", "consumer/vrp-consent-requests", "consent_request", 10],
    ["POST", "dynamic-registration/consumers", "consumer_registration", 5],
    ["POST", "account/check/scheme/iban", "lookup", 20],
    ["POST", "signal-channels/c1/messages", "signal_channel_create", 5],
    ["GET", "resource-docs/v6.0.0/swagger", "documentation", 60],
    ["GET", "api/glossary/Rate%20Limiting", "documentation", 60],
  ])("%s %s is %s, under every version", async (method, path, scope, limit) => {
    const from = newAddress();
    const answers = await times(3, (at) =>
      stack.call(`/obp/${["v1.2.1", "v5.1.0", "v7.0.0"][at]}/${path}`, { method, from }),
    );
    expect(answers).toMatchObject([1, 2, 3].map((count) => ({ limit, remaining: limit - count })));
    expect(await stack.counters(`self_service:${scope}:address:${from}`)).toMatchObject({ minute: 3, hour: 3, day: 3 });
  });

  test.each([
    ["GET", "/obp/v6.0.0/users"],
    ["GET", "/obp/v6.0.0/users/current"],
    ["GET", "/obp/v6.0.0/signal-channels"],
    ["POST", "/obp/v6.0.0/users/u1/attributes"],
    ["POST", "/obp/v6.0.0/banks"],
    ["POST", "/obp/dynamic-entity/users"],
    ["POST", "/my/logins/direct"],
    ["POST", "/obp/v6.0.0/my/logins/direct"],
    ["POST", "/my/logins/siwe/challenge"],
  ])("%s %s is in no scope", async (method, path) => {
    const from = newAddress();
    await stack.call(path, { method, from });
    expect(await stack.redis.keys(`${stack.name}:count:self_service:*:${from}`)).toEqual([]);
  });

  test("by default a trip is served with a warning, logged once, and goes on to the quota", async () => {
    const from = newAddress();
    const answers = await times(8, () => post(SIGNUP, from));
    expect(statuses(answers)).toEqual(Array(8).fill(201));
    expect(answers.map(({ headers }) => headers["x-rate-limit-warning"])).toEqual([
      ...Array(3).fill(undefined),
      ...Array(5).fill(
        "OBP-10059: Could conflict with a Future Rate Limit: This request might exceed the rate limit for signup (3 per minute) in the future.",
      ),
    ]);
    expect(answers[3]).toMatchObject({ limit: 3, remaining: 0 });
    expect((await stack.counters(`anonymous:${from}`)).hour).toBe(8);
    const trips = () =>
      stack.events("self_service_rate_limit_shadow_trip").filter(({ subject }) => subject.endsWith(from));
    await expect.poll(trips).toMatchObject([{ scope: "signup", period: "minute", limit: 3 }]);
  });

  test("the warning names a date once one is announced", async () => {
    await stack.configure({
      "self_service.rate_limit.enforce_announced_from": "2026-10-01",
      ...under("signup", { "per_ip.per_minute": -1 }),
    });
    const from = newAddress();
    const { headers } = (await times(6, () => post(SIGNUP, from))).at(-1);
    expect(headers["x-rate-limit-warning"]).toMatch(/signup \(5 per hour\) in the future, from 2026-10-01\.$/);
  });

  test("enforce refuses with OBP-10060, counts every attempt, and keeps addresses apart", async () => {
    await stack.configure({ ...ENFORCE, "self_service.rate_limit.per_ip.per_minute": 2 });
    const from = newAddress();
    const answers = await times(4, () => post(LOOKUP, from));
    expect(statuses(answers)).toEqual([201, 201, 429, 429]);
    const { reset, headers, json, limit, remaining } = answers[2];
    const message = `OBP-10060: Too Many Requests for a self-service endpoint. The rate limit for lookup is 2 per minute. Try again in ${reset} seconds.`;
    expect({ json, limit, remaining }).toEqual({ json: { code: 429, message }, limit: 2, remaining: 0 });
    expect(headers["retry-after"]).toBe(`${reset}`);
    expect(reset).toSatisfy((seconds) => seconds >= 1 && seconds <= 60);
    expect((await stack.counters(`self_service:lookup:address:${from}`)).day).toBe(4);
    expect((await post(LOOKUP, newAddress())).status).toBe(201);
  });

  test("a scope's own limit and mode beat the generic ones", async () => {
    await stack.configure({
      "self_service.rate_limit.per_ip.per_minute": 1,
      ...under("lookup", { mode: "enforce", "per_ip.per_minute": 2 }),
    });
    const from = newAddress();
    expect(statuses(await times(3, () => post(LOOKUP, from)))).toEqual([201, 201, 429]);
    expect(await times(2, () => post(SIGNUP, from))).toMatchObject([{ limit: 1 }, { status: 201 }]);
  });

  test("the headers describe the window with the fewest calls left, and a refusal the one that refused", async () => {
    await stack.configure({ ...ENFORCE, ...under("lookup", { per_ip: { per_minute: 3, per_hour: 2, per_day: 200 } }) });
    const from = newAddress();
    const answers = await times(3, () => post(LOOKUP, from));
    expect(answers[0]).toMatchObject({ limit: 2, remaining: 1, reset: 3600 });
    expect(answers[2].message).toContain("2 per hour");
  });

  test("0 blocks a window, -1 switches it off, and so does enabled: false", async () => {
    const from = newAddress();
    await stack.configure({ ...ENFORCE, ...under("lookup", { "per_ip.per_day": 0 }) });
    const blocked = await post(LOOKUP, from);
    expect(blocked).toMatchObject({ status: 429, limit: 0 });
    expect(blocked.headers["retry-after"]).toBeUndefined();

    await stack.configure({
      ...ENFORCE,
      ...under("lookup", { per_ip: { per_minute: -1, per_hour: -1, per_day: -1 } }),
    });
    expect(await post(LOOKUP, from)).toMatchObject({ status: 201, limit: 1000 });
    await stack.configure({ ...ENFORCE, "self_service.rate_limit.enabled": false });
    expect(await post(LOOKUP, from)).toMatchObject({ status: 201, limit: 1000 });
    expect(await stack.counters(`self_service:lookup:address:${from}`)).toBeNull();
  });

  test("the global cap stops a spray from many addresses", async () => {
    await stack.configure({ ...ENFORCE, ...under("lookup", { "global.per_hour": 2 }) });
    const answers = await times(3, () => post(LOOKUP, newAddress()));
    expect(statuses(answers)).toEqual([201, 201, 429]);
    expect(answers[2].message).toContain("lookup is 2 per hour");
  });

  test("one address flooding sign-up cannot shut it for others", async () => {
    await stack.configure(ENFORCE);
    const before = (await stack.counters("self_service:signup:global")).hour;
    const from = newAddress();
    expect(tally(statuses(await atOnce(600, () => post(SIGNUP, from))))).toEqual({ 201: 3, 429: 597 });
    expect((await stack.counters("self_service:signup:global")).hour).toBe(before + 3);
    expect((await post(SIGNUP, newAddress())).status).toBe(201);
  });

  test("no spelling of a path escapes its scope", async () => {
    await stack.configure({ ...ENFORCE, "self_service.rate_limit.per_ip.per_minute": 0 });
    const paths = [
      "users",
      "users/password",
      "consumer/consent-requests",
      "dynamic-registration/consumers",
      "account/check/scheme/iban",
    ];
    for (const path of [...paths, "signal-channels/new/messages", "banks/a%2Fb/user-invitations"]) {
      const escaped = path.replace(/(?<!%.?)[^/%]/g, (letter) => `%${letter.charCodeAt(0).toString(16)}`);
      const spellings = [
        `//obp//v6.0.0//${path}`,
        `/obp/v6.0.0/${path}/`,
        `/obp/v6.0.0/./x/../${path}`,
        `/obp/v6.0.0/x/%2e%2e/${path}`,
        `/obp/v6.0.0/${escaped}`,
        `/obp/v6.0.0/${path};x=1`,
        `/obp/v6.0.0/${path}?x=/root`,
        `/obp/v6.0.0\\${path}`,
        `/obp/v7.0.0/management/ip-penalties/../../${path}`,
        ...(path.includes("%")
          ? []
          : [`/obp/v6.0.0%2F${path}`, `/obp/v7.0.0/management/ip-penalties/..%2F..%2F${path}`]),
      ];
      for (const spelling of spellings) expect((await post(spelling)).message, spelling).toMatch(/^OBP-10060/);
    }
  });

  test("exempt routes and the documentation are outside the quota, but no odd spelling of them is", async () => {
    await stack.configure({ user_consumer_limit_anonymous_access: 0 });
    const exempt = [
      ["GET", "/obp/v5.1.0/root"],
      ["GET", "/obp/v5.1.0/well-known"],
      ["GET", "/status"],
      ["GET", "/health"],
    ];
    exempt.push(["OPTIONS", BANKS], ["POST", "/my/logins/siwe/challenge"], ["GET", "/obp/v6.0.0/api/tags?x=1"]);
    for (const [method, path] of exempt) expect((await stack.call(path, { method })).status, path).not.toBe(429);
    for (const path of [
      "/obp/v5.1.0/root/",
      "/obp/v5.1.0/root;x",
      "/obp/dynamic-entity/root",
      `${BANKS}?/root`,
      `${BANKS}/..%2Froot`,
    ]) {
      expect((await stack.call(path)).status, path).toBe(429);
    }
    expect((await stack.call(BANKS, { headers: { "Content-Type": "application/grpc" } })).headers["grpc-status"]).toBe(
      "8",
    );
  });
});

describe("signal channels", () => {
  const stack = useStack({
    replicas: 2,
    settings: { ...ENFORCE, ...under("signal_channel_create", { "per_ip.per_minute": 2 }) },
  });
  const PUBLISH = "/code.obp.grpc.signal.g1.SignalChannelsService/Publish";
  const message = (channelName) => toBinary(PublishRequestSchema, create(PublishRequestSchema, { channelName }));
  const publish = (channel, options) =>
    stack.call(`/obp/v6.0.0/signal-channels/${channel}/messages`, { method: "POST", ...options });
  const created = async (from) =>
    (await stack.counters(`self_service:signal_channel_create:address:${from}`))?.minute ?? 0;

  test("over REST only a publish that creates a channel counts, and a deleted channel is new again", async () => {
    const as = { from: newAddress(), headers: stack.consumer().headers };
    const channels = ["a", "a", "%61", "b", "c", "c", "a"];
    expect(statuses(await times(channels.length, (at) => publish(channels[at], as)))).toEqual([
      201, 201, 201, 201, 429, 429, 201,
    ]);
    expect(await created(as.from)).toBe(4);
    expect(await stack.redis.ttl(`${stack.name}:channel:a`)).toBeGreaterThan(3590);

    await stack.call("/obp/v6.0.0/signal-channels/a", { method: "DELETE", from: as.from });
    expect((await publish("a", as)).status).toBe(201);
    await stack.call("/obp/v6.0.0/signal-channels/a", { method: "DELETE", ...as });
    expect((await publish("a", as)).status).toBe(429);
  });

  test("a caller that OBP would not accept makes no channel", async () => {
    const from = newAddress();
    await publish("unmade", { from });
    await publish("unmade", { from, headers: { DirectLogin: "token=junk" } });
    expect(await created(from)).toBe(2);
    expect(await stack.redis.exists(`${stack.name}:channel:unmade`)).toBe(0);
  });

  test("a real gRPC client is refused new channels with RESOURCE_EXHAUSTED, but not existing ones", async () => {
    const { token, id, headers } = stack.consumer();
    await publish("made-over-rest", { from: newAddress(), headers });
    const { unary } = grpcClient(`127.0.0.1:${stack.envoy.port}`);
    const over = (bytes) => unary(PUBLISH, bytes, { authorization: `DirectLogin token=${token}` });
    for (const channel of ["g1", "g1", "g2", "made-over-rest", "g2"])
      expect((await over(message(channel))).toString()).toContain(channel);
    expect(await created("127.0.0.1")).toBe(2);

    const refusal = { code: status.RESOURCE_EXHAUSTED, details: expect.stringMatching(/^OBP-10060: /) };
    await expect(over(message("g3"))).rejects.toMatchObject(refusal);
    // A later name overrides an earlier one, also beyond what Envoy shows us.
    const payload = Buffer.concat([Buffer.from([0x22, 0x80, 0x80, 0x20]), Buffer.alloc(2 ** 19, "x")]);
    await expect(over(Buffer.concat([message("g1"), message("g4")]))).rejects.toMatchObject(refusal);
    await expect(over(Buffer.concat([message("g1"), payload, message("g4")]))).rejects.toMatchObject(refusal);
    // The longest payload that OBP accepts is still read.
    const longest = Buffer.concat([Buffer.from([0x22, 0x80, 0x80, 0x0c]), Buffer.from("€".repeat(65_536))]);
    expect((await over(Buffer.concat([message("g1"), longest]))).toString()).toContain("g1");
    // gRPC is outside the quota.
    expect((await stack.counters(`consumer:${id}`)).month).toBe(1);
  });

  test("with no peer address the Consumer is the key, and with neither only the global window counts", async () => {
    const { check } = grpcClient(stack.limiter.listening.grpc);
    const { id, headers } = stack.consumer();
    await check({
      request: { http: { method: "POST", path: PUBLISH, headers: { directlogin: headers.DirectLogin } } },
    });
    expect((await stack.counters(`self_service:signal_channel_create:consumer:${id}`)).minute).toBe(1);
    for (const answer of await times(4, () => check({ request: { http: { method: "POST", path: SIGNUP } } }))) {
      expect(answer.status.code).toBe(status.OK);
    }
    expect((await stack.counters("self_service:signup:global")).hour).toBe(4);
  });
});

test("a streaming gRPC call does not stall on body buffering", async () => {
  const TYPING = "/code.obp.grpc.chat.g1.ChatStreamService/StreamTyping";
  const chat = new Server();
  onTestFinished(() => chat.forceShutdown());
  chat.register(TYPING, (call) => call.on("data", (bytes) => call.write(bytes)), Buffer.from, Buffer.from, "bidi");
  const port = await new Promise((resolve) =>
    chat.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (_, port) => resolve(port)),
  );
  const stack = await startStack({
    settings: { user_consumer_limit_anonymous_access: 0 },
    prepare({ obp }) {
      obp.grpcPort = port;
    },
  });
  const stream = grpcClient(`127.0.0.1:${stack.envoy.port}`)
    .stream(TYPING)
    .on("error", () => {});
  stream.write(Buffer.from("typing"));
  expect(String(await new Promise((resolve) => stream.once("data", resolve)))).toBe("typing");
  stream.cancel();
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});
