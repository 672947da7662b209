import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { runCliWith } from "../harness/files.js";

const ROUTES = 'routes:\n  - { method: POST, path: "/apply/{product}", self_service: apply }\n';

test("config check passes good files, and says what a deployment must still supply", async () => {
  const files = {
    "limiter.yaml": "routes_file: routes.yaml\nself_service.rate_limit.apply.mode: enforce",
    "routes.yaml": ROUTES,
  };
  const { code, stdout, stderr } = await runCliWith(files, ["config", "check", "--config", "limiter.yaml"]);
  expect({ code, stdout }).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^ok: \d+ routes, 8 self-service scopes/),
  });
  expect(stderr).toContain("redis.url is required");
});

test("config check reports every error at once, with file and line", async () => {
  const files = {
    "limiter.yaml":
      "routes_file: routes.yaml\nmode: \u001b[31mloud\nipv6_prefx: 48\nself_service.rate_limit.aply.mode: enforce",
    "routes.yaml": `${ROUTES}  - { method: POST, path: /apply/loan, exempt: true }\n`,
  };
  const { code, stderr } = await runCliWith(files, ["config", "check", "limiter.yaml"]);
  expect(code).toBe(1);
  expect(stderr.trimEnd().split("\n")).toEqual([
    'limiter.yaml:2: mode must be one of enforce, shadow, off, not "\\u001b[31mloud"',
    "limiter.yaml:3: ipv6_prefx is not a setting; did you mean ipv6_prefix?",
    "limiter.yaml:4: no route uses the scope aply; did you mean apply?",
    "routes.yaml:3: this route can never match: /apply/{product} (routes.yaml:2) comes first and takes all its calls",
  ]);
});

test.each([
  [{}, "limiter.yaml: there is no such file\n"],
  [
    { "limiter.yaml": Buffer.from("mode: off # Zürich", "latin1") },
    "limiter.yaml: it is not UTF-8 text; save it as UTF-8\n",
  ],
  [{ "limiter.yaml": "#".repeat(5_000_000) }, "limiter.yaml: it is larger than 4 MB\n"],
])("config check says why a file cannot be read (%#)", async (files, stderr) => {
  expect(await runCliWith(files, ["config", "check", "limiter.yaml"])).toEqual({ code: 1, stdout: "", stderr });
});

test("routes prints the table in force, for people and for scripts", async () => {
  const files = { "limiter.yaml": "routes_file: routes.yaml", "routes.yaml": ROUTES };
  const { stdout } = await runCliWith(files, ["routes", "--config", "limiter.yaml"]);
  expect(stdout).toMatch(/POST +\/apply\/\{product\} +self_service apply, quota +routes.yaml:2\n.*OPTIONS/);
  expect(stdout).toMatch(/signup +shadow +3 +5 +10 +500\n/);
  const { routes } = JSON.parse((await runCliWith(files, ["routes", "--config", "limiter.yaml", "--json"])).stdout);
  expect(routes).toContainEqual({
    method: ["POST"],
    path: "/apply/{product}",
    self_service: "apply",
    source: "routes.yaml:2",
  });
});

describe("config import", () => {
  const imported = async (props) => {
    const { code, stdout, stderr } = await runCliWith({ "default.props": props }, [
      "config",
      "import",
      "default.props",
    ]);
    return { code, stdout, stderr, settings: parse(stdout) };
  };

  test("keeps OBP's defaults where ours differ", async () => {
    const { settings, stderr } = await imported("hostname=https://bank.example\n");
    expect(settings).toEqual({
      mode: "shadow",
      "auth.rate_limit.enabled": false,
      "auth.rate_limit.mode": "shadow",
      "trust.proxy.enabled": false,
    });
    for (const advice of [
      "use_consumer_limits=false",
      "self_service.rate_limit.enabled=false",
      "trust.proxy.header=X-Forwarded-For",
    ]) {
      expect(stderr).toContain(advice);
    }
    expect(stderr).toContain("1000 anonymous calls an hour per address");
  });

  test("keeps the meaning of each prop, copies no secret, and gives settings that pass the check", async () => {
    const props = [
      "# caf\u00e9, in Latin-1",
      "db.url=jdbc:postgresql://db/obp?password=hunter2",
      "cache.redis.password=hunter2",
      "#rate_limiting_per_day=1",
      "use_consumer_limits = TRUE",
      "rate_limiting_per_minute=5",
      "rate_limiting_per_minute : 60 ",
      "rate_limiting_per_hour=-5",
      "user_consumer_limit_anonymous_access=0",
      "rate_limiting.exclude_endpoints=root,getBanks",
      "auth.rate_limit.enabled=true",
      "auth.rate_limit.mode=enforce",
      "auth.rate_limit.per_ip.per_hour=0",
      "self_service.rate_limit.mode=Enforce",
      "self_service.rate_limit.signup.per_ip.per_day=0",
      "self_service.rate_limit.unheard_of.per_ip.per_day=3",
      "trust.proxy.enabled=true",
      "trust.proxy.peers=10.0.0.5, \\",
      "    172.16.0.0/12",
    ];
    const { settings, stdout, stderr } = await imported(Buffer.from(props.join("\r\n"), "latin1"));
    expect(settings).toEqual({
      mode: "shadow",
      use_consumer_limits: true,
      rate_limiting_per_minute: 60,
      rate_limiting_per_hour: -1,
      user_consumer_limit_anonymous_access: 0,
      "auth.rate_limit.enabled": true,
      "auth.rate_limit.mode": "enforce",
      "auth.rate_limit.per_ip.per_hour": -1,
      "self_service.rate_limit.mode": "enforce",
      "self_service.rate_limit.documentation.mode": "shadow",
      "self_service.rate_limit.signup.per_ip.per_day": 0,
      "trust.proxy.enabled": true,
      "trust.proxy.header": "X-Real-IP",
      "trust.proxy.peers": ["10.0.0.5", "172.16.0.0/12"],
    });
    expect(stdout + stderr).not.toContain("hunter2");
    expect(stderr).toContain("default.props:13: auth.rate_limit.per_ip.per_hour=0 became -1");
    expect(stderr).toContain("default.props:16: self_service.rate_limit.unheard_of.per_ip.per_day is left out");
    expect(stderr).toContain("The quota on getBanks");
    expect((await runCliWith({ "limiter.yaml": stdout }, ["config", "check", "limiter.yaml"])).code).toBe(0);
  });

  test("refuses a value that it would have to guess at", async () => {
    const stderr = expect.stringMatching(/^default.props:2: rate_limiting_per_day must be a whole number/);
    expect(await imported("a=b\nrate_limiting_per_day=10k")).toMatchObject({ code: 1, stdout: "", stderr });
  });
});
