import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { InputError } from "../../src/base/problems.js";
import { loadConfig } from "../../src/config/config.js";
import { rulesOf } from "../../src/config/rules.js";
import { FAMILIES, SETTING_NAMES, settingsOfMember } from "../../src/config/schema.js";
import { ROOT } from "../harness/limiter.js";

function load(settings, { environment = {}, ...files } = {}) {
  const texts = { "limiter.yaml": settings, ...files };
  return loadConfig({ file: "limiter.yaml", environment }, (name) => {
    if (texts[name] === undefined) throw new InputError([{ where: name, message: "there is no such file" }]);
    return texts[name];
  });
}

function problemsIn(...args) {
  try {
    load(...args);
  } catch (error) {
    return error.message.split("\n");
  }
  return [];
}

const problemsInRoutes = (routes) => problemsIn("routes_file: routes.yaml", { "routes.yaml": routes });

test.each([
  "auth.rate_limit.per_ip.per_minute: 25\nmode: off\nuse_consumer_limits: false",
  "auth:\n  rate_limit:\n    per_ip: { per_minute: 25 }\nmode: 'off'\nuse_consumer_limits: no",
  '\ufeff---\r\nAuth.Rate_Limit:\r\n  per_ip.per_minute: "25"\r\nMODE: Off\r\nuse_consumer_limits: FALSE\r\nredis:\r\nobp.url:\r\n',
  "# old Mac\rauth.rate_limit.per_ip.per_minute: 25\rmode: off\ruse_consumer_limits: off\rexempt_addresses:\r",
  '{"auth.rate_limit.per_ip.per_minute": 25.0, "mode": "off", "use_consumer_limits": false}',
])("%j reads as the clean file does", (text) => {
  const changed = { "auth.rate_limit.per_ip.per_minute": 25, mode: "off", use_consumer_limits: false };
  expect(load(text).settings).toEqual({ ...load("").settings, ...changed });
});

test("the environment overrides the file, and a secret can come from a file of its own", () => {
  const environment = {
    LIMITER_MODE: "shadow",
    LIMITER_TRUST_PROXY_PEERS: "10.0.0.0/8, ::1",
    LIMITER_SELF_SERVICE_RATE_LIMIT_PASSWORD_RESET_PER_IP_PER_DAY: "7",
    LIMITER_OBP_SYNC_PASSWORD_FILE: "secret",
    LIMITER_SERVICE_PORT_GRPC: "50051",
    LIMITER_PORT: "tcp://10.0.0.1:50051",
    OBP_USE_CONSUMER_LIMITS: "false",
  };
  const { settings, scopes } = load("mode: off", { environment, secret: "0123\r\n" });
  expect(settings).toMatchObject({ mode: "shadow", "obp.sync.password": "0123", use_consumer_limits: true });
  expect(settings["trust.proxy.peers"]).toHaveLength(2);
  expect(scopes.get("password_reset")["per_ip.per_day"]).toBe(7);
  expect(problemsIn("", { environment: { LIMITER_MODES: "off", LIMITER_IPV6_PREFIX: "129" } })).toEqual([
    'LIMITER_IPV6_PREFIX: ipv6_prefix must be a whole number from 1 to 128, not "129"',
    "LIMITER_MODES: no such setting; did you mean LIMITER_MODE?",
  ]);
});

test.each([
  ["Asia/Kolkata", "Asia/Kolkata"],
  ["europe/berlin", "Europe/Berlin"],
  ["utc", "UTC"],
])("the time zone %s is called %s", (typed, name) => {
  expect(load(`quota.time_zone: ${typed}`).settings["quota.time_zone"]).toBe(name);
});

test("a scope's limit is its own, else the generic one, else what is built in", () => {
  const settings = "routes_file: r\nself_service.rate_limit: { per_ip.per_hour: 7, signup.per_ip.per_hour: 3 }";
  const { scopes } = rulesOf(load(settings, { r: "routes: [{ path: /x, self_service: own }]" })).selfService;
  expect(scopes.get("signup")).toEqual({
    mode: "shadow",
    perAddress: { minute: 3, hour: 3, day: 10 },
    global: { hour: 500 },
  });
  expect(scopes.get("own")).toEqual({
    mode: "shadow",
    perAddress: { minute: 10, hour: 7, day: 200 },
    global: { hour: -1 },
  });
});

test.each([
  [
    "mode: enforce\nuse_consumer_limit: true",
    "2: use_consumer_limit is not a setting; did you mean use_consumer_limits?",
  ],
  [
    "auth:\n  rate_limit:\n    per_ip:\n      per_minut: 1",
    "4: auth.rate_limit.per_ip.per_minut is not a setting; did you mean auth.rate_limit.per_ip.per_minute?",
  ],
  [
    "rate_limiting_per_day: 1,000",
    '1: rate_limiting_per_day must be a whole number with no separators (-1 for no limit, 0 to block), not "1,000"',
  ],
  ["rate_limiting_per_day: -2", "1: rate_limiting_per_day must be"],
  ["redis.timeout_ms: 9\nredis: { timeout_ms: 8 }", "2: redis.timeout_ms is already set at limiter.yaml:1"],
  ["mode:", "1: mode has no value"],
  ["quota.time_zone: BST", '1: quota.time_zone must be a time zone such as UTC or Europe/Berlin, not "BST"'],
  ["quota.time_zone: Europe/Bonn", "1: quota.time_zone must be a time zone"],
  [`redis.url: $\{REDIS}`, "1: variables are not expanded; set LIMITER_REDIS_URL instead"],
  ["routes: []", "1: routes go in a file of their own"],
  ["mode: off\nobp.sync.password: *x", "2: an alias has no anchor"],
  [
    "trust.proxy.peers: [10.0.0.0/8, balancer]",
    '1: trust.proxy.peers must be an IP address or a CIDR range, not "balancer"',
  ],
  ["mongodb.url: mongodb://mongo:27017", "1: mongodb.url must be a mongodb:// URL that names its database"],
  ["self_service.rate_limit.sign_up.mode: enforce", "1: no route uses the scope sign_up; did you mean signup?"],
  ["mode=shadow", "1: settings are written `name: value`"],
  ["obp:\n\turl: x", "2: not valid YAML: use plain spaces"],
  ["mode: off\n---\nmode: shadow", "2: a second YAML document"],
  ["a: &a\n  b: *a", "2: a.b.b.b.b.b is not a setting"],
])("%j is refused with its line and cause", (text, problem) => {
  expect(problemsIn(text)).toEqual([expect.stringContaining(`limiter.yaml:${problem}`)]);
});

test.each([
  "redis.url: redis://:hunter2#x@redis",
  "obp.url: https://user:hunter2@obp",
  "obp.sync.password: hunter2,x",
  "obp.sync.password: *hunter2",
  "obp.sync.password: !hunter2",
  "obp.sync.password: |hunter2",
  "obp.sync.password: {hunter2}",
  "obp.sync: { password:hunter2 }",
])("the error for %j does not quote the secret", (text) => {
  expect(problemsIn(text)).not.toEqual([]);
  expect(problemsIn(text).join()).not.toContain("hunter2");
});

test.each([
  ["- { path: /a, self_servce: x }", "self_servce is not known here; did you mean self_service?"],
  ["- { method: FETCH, path: /a }", "method must be one of get, head, post"],
  ["- { method: GET }", "path is missing"],
  ["- { path: /a/* }", "path cannot have the segment *"],
  ['- { path: "/a/**/b" }', "path cannot have the segment **"],
  ["- { path: /banks/BANK_ID }", "path cannot have the segment BANK_ID"],
  ['- { path: "/my/logins/{any}", exempt: true }', "this route hides the built-in POST /my/logins/direct"],
  ["- { path: /a/ }", "path cannot have a doubled or trailing slash"],
  ['- { path: "/a?b" }', "path cannot have a query"],
  ["- { path: /a, self_service: }", "self_service must be a scope's name"],
  ["- { path: /a, auth: siwe, self_service: x }", "a login is counted once"],
  ["- { path: /obp/{version}/a }", "not valid YAML"],
  ["- { method: POST, path: /obp/v7.0.0/management/ip-penalties, self_service: x }", "this route can never match"],
])("the route %j is refused with its line and cause", (route, problem) => {
  expect(problemsInRoutes(`routes:\n${route}`)[0]).toContain(`routes.yaml:2: ${problem}`);
});

test("routes read in any letter case, and may override a built-in one", () => {
  const routes = 'Routes:\n  - Method: post, Put\n    Path: "/obp/{version}/users"\n    Exempt: Yes';
  expect(load("routes_file: r", { r: routes }).routes[2]).toMatchObject({
    methods: ["POST", "PUT"],
    exempt: true,
    source: "r:2",
  });
});

test("docs/settings.md describes every setting, and no other", () => {
  const documented = [...readFileSync(`${ROOT}docs/settings.md`, "utf8").matchAll(/^\| (`.*?`) \|/gm)].flatMap(
    ([, cell]) => cell.replaceAll("`", "").split(", "),
  );
  const inFamilies = FAMILIES.flatMap((family) => settingsOfMember(family, `<${family.kind}>`));
  expect(documented.sort()).toEqual([...SETTING_NAMES, ...inFamilies].sort());
});
