import { expect, test } from "vitest";
import { parse } from "yaml";
import { cutOverAdvice } from "../../src/cli/cut-over-advice.js";
import { loadConfig } from "../../src/config/config.js";
import { importProps } from "../../src/config/props-import.js";

/** `named` are the inputs, and `beside` the files that those may name. */
function imported(named, beside = {}) {
  const inputs = Object.entries(named).map(([file, text]) => ({ file, text }));
  const result = importProps(inputs, (file) => beside[file]);
  const advice = cutOverAdvice(result).flatMap(({ heading, lines }) => [heading, ...lines]);
  return { yaml: result.yaml, settings: parse(result.yaml), advice: advice.join("\n") };
}

const LIMIT = "OBP_RATE_LIMITING_PER_MINUTE";
const pod = (container) =>
  `apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: api }\nspec: { template: { spec: { containers: [{ name: obp, image: obp, ${container} }, { name: agent, image: agent, envFrom: [{ configMapRef: { name: other } }] }] } } }\n`;
const configMap = (data) => `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: limits }\ndata:\n  ${data}\n`;
const FROM_MAP = "envFrom: [{ configMapRef: { name: limits } }]";
const FROM_KEY = `env: [{ name: ${LIMIT}, valueFrom: { configMapKeyRef: { name: limits, key: minute } } }]`;

test.each([
  ["an env file", `# ${LIMIT}=1\r\n${LIMIT} = "70" # for now\r\nOBP_DB_PASSWORD=hunter2`],
  ["a script", `#!/bin/sh\nset -e\nexport ${LIMIT}='70';\nexec java -jar obp.jar`],
  ["export -p", `declare -x HOME="/root"\ndeclare -x ${LIMIT}="70"`],
  ["env, after a value of several lines", `KEY=-----BEGIN\nit's "odd\n${LIMIT}=70\n_=/usr/bin/env`],
  ["env -0", `HOME=/root\0${LIMIT}=70\0`],
  ["docker run", `docker run \\\n  -e ${LIMIT}=70 \\\n  obp`],
  ["docker run, in quotes", `docker run \\\n  --env="${LIMIT}=70" \\\n  obp`],
  ["a systemd unit", `[Service]\nEnvironment=OBP_CONNECTOR=mapped\nEnvironment="${LIMIT}=70"`],
  ["a line whose comment has an older value", `${LIMIT}=70 # was ${LIMIT}=60`],
  ["Compose's list", `services:\n  obp:\n    environment:\n      - ${LIMIT}=70\n      - OBP_DB_PASSWORD=hunter2`],
  ["Compose's anchors", `x-a: &a { ${LIMIT}: 1 }\nservices: { obp: { environment: { <<: *a, ${LIMIT}: 70 } } }`],
  ["Compose's env_file", "services: { obp: { image: obp, env_file: [obp.env] } }"],
  ["docker inspect", JSON.stringify([{ Config: { Env: [`${LIMIT}=70`] } }], null, 2)],
  ["a Deployment", pod(`env: [{ name: ${LIMIT}, value: "70" }]`)],
  ["a ConfigMap", configMap(`${LIMIT}: "70"`)],
  ["props in a ConfigMap", configMap("default.props: |\n    rate_limiting_per_minute=70")],
  ["a Secret in a List", JSON.stringify({ kind: "List", items: [{ kind: "Secret", data: { [LIMIT]: btoa("70") } }] })],
  ["a key of a ConfigMap", `${pod(FROM_KEY)}---\n${configMap("minute: 70")}`],
  [
    "env over envFrom",
    `${pod(`${FROM_MAP}, env: [{ name: ${LIMIT}, value: "70" }]`)}---\n${configMap(`${LIMIT}: "1"`)}`,
  ],
])("a variable is read from %s, and outranks the props", (_, text) => {
  const props = text.includes("default.props") ? "hostname=x" : "rate_limiting_per_minute=5";
  const { settings, yaml, advice } = imported({ input: text, props }, { "obp.env": `${LIMIT}=70` });
  expect(settings).toMatchObject({ mode: "shadow", rate_limiting_per_minute: 70 });
  expect(yaml + advice).not.toContain("hunter2");
});

test("a Deployment finds its ConfigMap in another file, and OBP's own prefix is followed", () => {
  expect(imported({ a: pod(FROM_MAP), b: configMap(`${LIMIT}: "70"`) }).settings.rate_limiting_per_minute).toBe(70);
  const renamed = { props: "hostname=x\nsystem_environment_property_name_prefix=BANK_", env: "BANK_APIPATHZERO=api" };
  expect(imported(renamed).settings.apiPathZero).toBe("api");
});

test.each([
  ["HOME=/root", /input: it holds none of OBP's props/],
  ["", /input: it holds none of OBP's props/],
  [Buffer.from(`${LIMIT}=70`, "utf16le").toString(), /not UTF-8/],
  ["services:\n  obp: [hunter2", /^input:2: not valid YAML$/],
  [`export OBP_CONNECTOR=mapped ${LIMIT}=70`, /input:1: .* a form that cannot be read/],
  [`services: { obp: { command: "env ${LIMIT}=70 java" } }`, /a form that cannot be read/],
  [`services: { obp: { environment: [${LIMIT}] } }`, /service obp.*docker compose config/],
  [`${LIMIT}=$LIMIT`, /refers to another value/],
  [`Environment="OBP_CONNECTOR=mapped" "${LIMIT}=70"`, /a form that cannot be read/],
  [`export NOTE="a # b" ${LIMIT}=70`, /a form that cannot be read/],
  [JSON.stringify({ secrets: [{ name: LIMIT, valueFrom: "arn:aws:ssm:::parameter/a" }] }), /a store of secrets/],
  [pod(FROM_MAP), /ConfigMap limits, which is in none of the files/],
  [pod(FROM_KEY), /comes from ConfigMap limits/],
  [`services: { a: { environment: [${LIMIT}=1] }, b: { environment: [${LIMIT}=2] } }`, /one OBP's variables at a time/],
])("what cannot be read is an error, not the defaults (%#)", (input, message) => {
  expect(() => imported({ input })).toThrow(message);
});

test("scopes, key sets and paths are carried, and what is not is named", () => {
  const env = [
    "OBP_SELF_SERVICE_RATE_LIMIT_PASSWORD_RESET_PER_IP_PER_DAY=4",
    "OBP_OAUTH2_JWK_SET_URL=https://a.example/keys, https://u:hunter2@b.example/keys",
    "OBP_BERLIN_GROUP_V1_3_ALIAS_PATH=0.6/v1",
    "OBP_AUTH_RATE_LIMIT_MOD=enforce",
  ];
  const { settings, yaml, advice } = imported({ env: env.join("\n"), props: "apiPathZero=bank" });
  expect(settings).toMatchObject({
    "self_service.rate_limit.password_reset.per_ip.per_day": 4,
    "oauth2.jwk_set.url": ["https://a.example/keys"],
    berlin_group_v1_3_alias_path: expect.stringContaining("0.6/v1"),
    apiPathZero: "bank",
  });
  expect(advice).toContain("env:4: AUTH_RATE_LIMIT_MOD is left out");
  expect(yaml + advice).not.toContain("hunter2");
});

test("X-Real-IP with no peers gives settings that do not load until the peers are named", () => {
  const load = (yaml) => loadConfig({ file: "limiter.yaml", environment: {} }, () => yaml);
  const { yaml } = imported({ props: "trust.proxy.enabled=true" });
  expect(() => load(yaml)).toThrow(/trust.proxy.peers must be an IP address.*proxies that overwrite X-Real-IP/);
  expect(load(yaml.replace(/<.*>/, "10.0.0.5")).settings["trust.proxy.peers"]).toHaveLength(1);
  expect(load(imported({ props: "trust.proxy.enabled=true\ntrust.proxy.header=X-Forwarded-For" }).yaml)).toBeDefined();
});

test("the advice covers both generations of OBP", () => {
  const { advice } = imported({ props: "rate_limiting_per_day=0\nrequire_scopes_for_all_roles=true" });
  expect(advice).toMatch(/v7.*=root,getOAuth2ServerWellKnown,getCurrentConsumerIdentity,[\w,]+\n/s);
  expect(advice).toMatch(/v6.*=root,getCurrentConsumer,[\w,]+\nallow_entitlements_or_scopes=true\n.*obp prepare/s);
  expect(advice).toMatch(/does not start with that prop beside require_scopes_for_all_roles/);
  expect(advice).toMatch(/counters import.*A limit of 0 in rate_limiting_per_day/s);
});
