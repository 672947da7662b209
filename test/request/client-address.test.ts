import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { runCliWith } from "../harness/files.js";
import { send, times } from "../harness/http.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

/** A hop that appends its client to X-Forwarded-For, and calls on from its own address. */
async function startProxy(ownAddress, nextPort) {
  const server = createServer((incoming, response) => {
    const chain = [incoming.headers["x-forwarded-for"], incoming.socket.remoteAddress].filter(Boolean).join(", ");
    const headers = { ...incoming.headers, "x-forwarded-for": chain };
    const onward = request({
      host: "127.0.0.1",
      port: nextPort,
      path: incoming.url,
      headers,
      localAddress: ownAddress,
      agent: false,
    });
    onward.end().on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

describe("the client's address", () => {
  const stack = useStack();
  const balancer = "127.200.0.1";
  const forwarded = (chain, from = balancer) => stack.call(BANKS, { from, headers: { "X-Forwarded-For": chain } });
  const counted = async (group) => (await stack.counters(`anonymous:${group}`))?.hour ?? 0;
  const forgeries = [
    {},
    { "X-Forwarded-For": "192.0.2.1" },
    { "X-Forwarded-For": "192.0.2.2, 127.200.0.1" },
    { "X-Forwarded-For": "junk,,unknown" },
    { "X-Forwarded-For": "" },
    [
      ["X-Forwarded-For", "192.0.2.3"],
      ["X-Forwarded-For", "192.0.2.4"],
    ],
    { "X-Real-IP": "192.0.2.5", Forwarded: "for=192.0.2.6", "X-Envoy-External-Address": "192.0.2.7" },
  ];

  test("is Envoy's peer, whatever headers it sends, unless a proxy is trusted", async () => {
    const from = newAddress();
    for (const headers of forgeries) await stack.call(BANKS, { from, headers });
    expect(await counted(from)).toBe(forgeries.length);
  });

  test("through a balancer and a portal is the browser's, for the limiter and for OBP alike", async () => {
    const portal = "127.200.0.2";
    await stack.configure({ "trust.proxy.enabled": true, "trust.proxy.peers": ["127.200.0.0/24"] });
    stack.obp.trustedPeers.add(balancer).add(portal);
    const port = await startProxy(balancer, await startProxy(portal, stack.envoy.port));
    const browser = newAddress();
    const before = stack.seen.length;
    for (const headers of forgeries) await send(port, BANKS, { from: browser, headers });
    await send(port, BANKS, { from: browser, headers: { DirectLogin: "token=junk" } });

    expect(await counted(browser)).toBe(forgeries.length + 1);
    const atObp = stack.seen.slice(before);
    expect(atObp.map(({ clientAddress }) => clientAddress)).toEqual(Array(forgeries.length + 2).fill(browser));
    expect(atObp.flatMap(({ headers }) => headers).filter(([name]) => /real-ip/i.test(name))).toEqual([]);
  });

  test("comes from the header only when a listed peer sends it", async () => {
    await stack.configure({
      "trust.proxy.enabled": true,
      "trust.proxy.peers": balancer,
      exempt_addresses: "192.0.2.0/24",
    });
    const from = newAddress();
    for (const headers of forgeries) await stack.call(BANKS, { from, headers });
    expect(await counted(from)).toBe(forgeries.length);
  });

  test("with no peers listed is the last entry before Envoy's own", async () => {
    await stack.configure({ "trust.proxy.enabled": true });
    await forwarded("192.0.2.1, 198.51.100.1");
    await forwarded("junk, 198.51.100.1", "127.0.0.1");
    expect(await counted("198.51.100.1")).toBe(2);
  });

  test("falls back to the peer when the chain is too short or ends in junk, and a metric counts junk", async () => {
    const from = newAddress();
    await stack.call(BANKS, { from });
    await forwarded("198.51.100.2, unknown", from);
    await forwarded("0x7f.1", from);
    expect(await counted(from)).toBe(3);
    expect(await stack.metric('ignored_headers_total{header="forwarded_address"}')).toBe(2);
  });

  test("is one client in every spelling, and ports do not merge clients", async () => {
    for (const spelling of ["198.51.100.3", "198.51.100.3:4711", "::ffff:198.51.100.3", "[::FFFF:c633:6403]:80"])
      await forwarded(spelling);
    await forwarded("198.51.100.4:4711");
    expect([await counted("198.51.100.3"), await counted("198.51.100.4")]).toEqual([4, 1]);
  });

  test("in IPv6 shares a counter with its /64, or with ipv6_prefix", async () => {
    await times(100, (at) => forwarded(at % 2 ? `2001:db8:0:1::${at}` : `[2001:0DB8:0000:0001:${at}:0:0:1]:443`));
    await forwarded("2001:db8:0:2::1");
    expect([await counted("2001:db8:0:1::/64"), await counted("2001:db8:0:2::/64")]).toEqual([100, 1]);
    await stack.configure({ "trust.proxy.enabled": true, ipv6_prefix: 48 });
    await times(2, (at) => forwarded(`2001:db8:5:${at}::1`));
    expect(await counted("2001:db8:5::/48")).toBe(2);
  });

  test("can come from another header", async () => {
    await stack.configure({ "trust.proxy.enabled": true, "trust.proxy.header": "X-Real-IP" });
    await stack.call(BANKS, { headers: { "X-Real-IP": "198.51.100.5", "X-Forwarded-For": "192.0.2.1" } });
    expect(await counted("198.51.100.5")).toBe(1);
  });

  test("from Forwarded is what replay finds in the log, and doctor fails a header that is not sent", async () => {
    const finding = async () => {
      const { findings } = JSON.parse((await stack.limiter.cli("doctor", "--json")).stdout);
      return findings.find(({ check }) => check === "The client's address");
    };
    await stack.configure({
      "trust.proxy.enabled": true,
      "trust.proxy.header": "Forwarded",
      "trust.proxy.peers": balancer,
      user_consumer_limit_anonymous_access: 2,
    });
    const headers = { Forwarded: 'for="[2001:db8:7::1]:80";proto=https', "X-Forwarded-For": "192.0.2.66" };
    await times(3, () => stack.call(BANKS, { from: balancer, headers }));
    expect(await counted("2001:db8:7::/64")).toBe(2);

    const lines = () => readFileSync(stack.accessLogFile, "utf8").match(/.*2001:db8:7::1.*/g) ?? [];
    await expect.poll(lines).toHaveLength(3);
    const { stdout } = await runCliWith({ log: lines().join("\n") }, [
      "replay",
      "log",
      "--config",
      stack.configFile,
      "--json",
    ]);
    expect(JSON.parse(stdout).by_address).toMatchObject([{ address: "2001:db8:7::/64", refused: 1 }]);

    await times(20, () => forwarded("192.0.2.1"));
    expect(await finding()).toMatchObject({ result: "problem", detail: expect.stringMatching(/20 had no Forwarded/) });
    await stack.configure({ "trust.proxy.enabled": true, "trust.proxy.header": "X-Real-IP" });
    expect(await finding()).toMatchObject({ result: "problem", detail: expect.stringMatching(/from any peer/) });
  });

  test("behind NAT64 has its IPv4 address's counter and penalty", async () => {
    await stack.configure({ "trust.proxy.enabled": true });
    await stack.limiter.json("penalty", "add", "198.51.100.64", "--per-minute", "0", "--for", "1h");
    expect((await forwarded("64:ff9b::198.51.100.64")).status).toBe(429);
    expect((await forwarded("64:ff9b::198.51.100.65")).status).toBe(200);
    expect(await counted("198.51.100.65")).toBe(1);
  });

  test("in exempt_addresses skips per-address limits, and only those", async () => {
    const from = newAddress();
    await stack.configure({
      exempt_addresses: [from],
      user_consumer_limit_anonymous_access: 0,
      rate_limiting_per_day: 0,
      "self_service.rate_limit.mode": "enforce",
      "self_service.rate_limit.per_ip.per_minute": 0,
      "auth.rate_limit.per_ip.per_minute": 0,
    });
    expect((await stack.call(BANKS, { from })).status).toBe(200);
    expect(await stack.call("/obp/v6.0.0/users", { method: "POST", from })).toMatchObject({ status: 201, limit: 500 });
    const login = { method: "POST", from, headers: { DirectLogin: "username=u" } };
    expect(await stack.call("/my/logins/direct", login)).toMatchObject({ status: 401, limit: 6 });
    expect((await stack.consumer().call({ from })).status).toBe(429);
  });
});
