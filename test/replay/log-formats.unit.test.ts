import { expect, test } from "vitest";
import { lineReader } from "../../src/replay/log-formats.js";

const PATH = "/obp/v6.0.0/users";
const ISO = "2027-03-01T09:00:00.000Z";
const CALL = { time: Date.parse(ISO), method: "POST", path: PATH, status: 201 };
const COMBINED = `- - [01/Mar/2027:10:00:00 +0100] "POST ${PATH} HTTP/1.1" 201 9 "-" "curl"`;
const FORMAT = '- $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"';
const read = lineReader("x-forwarded-for");
const json = (fields) => JSON.stringify({ start_time: ISO, method: "POST", ...fields });
const CHAIN = { peer: "10.0.0.9", header: "192.0.2.1,10.0.0.9" };

test.each([
  [
    "Istio's JSON, behind a trusted proxy",
    json({ path: PATH, response_code: 201, x_forwarded_for: CHAIN.header, downstream_remote_address: "192.0.2.1:0" }),
    CHAIN,
  ],
  [
    "Envoy Gateway's default",
    json({
      "x-envoy-origin-path": PATH,
      response_code: "201",
      "x-forwarded-for": CHAIN.header,
      downstream_remote_address: "10.0.0.9:4000",
    }),
    CHAIN,
  ],
  [
    "nginx's JSON",
    JSON.stringify({
      time_iso8601: "2027-03-01T10:00:00+01:00",
      request: `POST ${PATH} HTTP/2.0`,
      status: "201",
      remote_addr: "10.0.0.9",
      http_x_forwarded_for: "192.0.2.1",
    }),
    CHAIN,
  ],
  [
    "an Application Load Balancer's, from IPv6",
    `h2 2027-03-01T09:00:07.000000Z app/a/1 2001:db8::1:443 10.1.0.5:80 0.0 7.0 0.0 201 201 1 2 "POST https://a.example:443${PATH} HTTP/2.0" "curl" - - - "Root=1" "-" "-" 0 2027-03-01T09:00:00.000000Z "forward"`,
    { peer: "2001:db8::1" },
  ],
  [
    "a Classic Load Balancer's",
    `2027-03-01T09:00:00.000000Z a 192.0.2.1:5 - -1 -1 -1 201 0 1 2 "POST http://a.example:80${PATH} HTTP/1.1" "curl" - -`,
    { peer: "192.0.2.1" },
  ],
  ["nginx's packaged format", `10.0.0.9 ${COMBINED} "192.0.2.1"`, CHAIN],
  [
    "nginx-proxy's, whose last field is its upstream",
    `\u001b[0;33;1mnginx.1 | \u001b[0mapi.example 192.0.2.1 ${COMBINED} "10.1.0.6:8080"`,
    { peer: "192.0.2.1", header: "192.0.2.1" },
  ],
  ["a last field that may be an upstream", `192.0.2.1 ${COMBINED} "10.1.0.6:8080"`, { header: undefined }],
  ["a chain and then the peer", `192.0.2.1, 10.0.0.8 10.0.0.9 ${COMBINED}`, { ambiguous: true }],
  ["the peer and then a chain", `10.0.0.9 192.0.2.1, 10.0.0.8 ${COMBINED}`, { ambiguous: true }],
  ["the peer and then no chain", `10.0.0.9 - ${COMBINED}`, { peer: "10.0.0.9" }],
])("a line is read: %s", (_, line, addresses) => {
  expect(read(line)).toMatchObject({ ...CALL, ...addresses });
});

test("a target with a raw space is still a request", () => {
  const path = `${PATH}?q=a b`;
  expect(read(`192.0.2.1 ${COMBINED.replace(PATH, path)}`)).toMatchObject({ ...CALL, path });
  expect(read(`[${ISO}] "POST ${path} HTTP/1.1" 201 - 0 2 1 - "::1" "-"`)).toMatchObject({ ...CALL, path });
});

test.each([
  [`$http_x_forwarded_for $remote_addr ${FORMAT}`, `192.0.2.1, 10.0.0.8 10.0.0.9 ${COMBINED}`],
  [`$remote_addr $http_x_forwarded_for ${FORMAT}`, `web-1  | 10.0.0.9 192.0.2.1, 10.0.0.8 ${COMBINED}`],
  [
    `log_format main escape=default '$remote_addr '\n    '${FORMAT} $upstream_addr "$http_x_forwarded_for"';`,
    `10.0.0.9 ${COMBINED} 10.1.0.1:80, 10.1.0.2:80 "192.0.2.1, 10.0.0.8"`,
  ],
  [
    "$msec\\t$remote_addr|$http_x_forwarded_for|$request_method $request_uri|$status",
    `${CALL.time / 1000}.000\t10.0.0.9|192.0.2.1, 10.0.0.8|POST ${PATH}|201`,
  ],
])("--log-format %s", (format, line) => {
  expect(lineReader("x-forwarded-for", format)(line)).toMatchObject({
    ...CALL,
    peer: "10.0.0.9",
    header: "192.0.2.1, 10.0.0.8,10.0.0.9",
  });
});

test("a format that cannot give a call says what it lacks", () => {
  expect(() => lineReader("forwarded", '- [] ""')).toThrow(/single quotes/);
  expect(() => lineReader("forwarded", "$remote_addr $request")).toThrow(/needs \$time_local/);
});

test("another header is taken from its own field, and never from X-Forwarded-For", () => {
  const fields = { path: PATH, peer: "10.0.0.9", forwarded_for: CHAIN.header };
  const header = (line, format) => lineReader("true-client-ip", format)(line).header;
  expect(header(json(fields))).toBeUndefined();
  expect(header(`10.0.0.9 ${COMBINED} "192.0.2.1"`)).toBeUndefined();
  expect(header(json({ ...fields, true_client_ip: "192.0.2.7" }))).toBe("192.0.2.7");
  expect(header(`10.0.0.9 ${COMBINED} 192.0.2.7`, `$remote_addr ${FORMAT} $http_true_client_ip`)).toBe("192.0.2.7");
});
