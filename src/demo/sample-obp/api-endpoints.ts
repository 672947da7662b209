// A few of OBP's ordinary endpoints, to have something to limit.
import { parseJson, stringField } from "../../base/json.js";
import { V7 } from "../../obp/generations.js";
import type { Directory } from "./directory.js";
import { type Endpoint, endpoint, ObpError, requireUser } from "./exchange.js";

const SELF_SERVICE = [
  "users/email-validation",
  "banks/{bank}/user-invitations",
  "users/password-reset-url",
  "users/password",
  "consumer/consent-requests",
  "consumer/vrp-consent-requests",
  "dynamic-registration/consumers",
  "account/check/scheme/iban",
];

export function apiEndpoints(directory: Directory): Endpoint[] {
  return [
    { ...endpoint("OPTIONS", "/**", () => [204]), unauthenticated: true },
    { ...endpoint("GET", "/status", () => [200, { status: "ok" }]), unauthenticated: true },
    { ...endpoint("GET", "/alive", () => [200, "true"]), unauthenticated: true },
    endpoint("GET", "/obp/{version}/root", ({ named }) => [200, { version: named.version, connector: "sample" }]),
    endpoint("GET", "/obp/{version}/banks", () => [200, { banks: [{ id: "sample", full_name: "Sample Bank" }] }]),
    endpoint("GET", "/obp/{version}/api/tags", () => [200, { tags: ["Bank", "User"] }]),
    endpoint("GET", "/obp/{version}/users/current", ({ caller }) => {
      const { id, name, roles } = requireUser(caller);
      const list = roles.map((role_name) => ({ role_name, bank_id: "" }));
      return [200, { user_id: id, username: name, entitlements: { list } }];
    }),
    endpoint("GET", V7.identityPath, ({ caller: { consumer } }) => {
      if (consumer === undefined) throw new ObpError(401, "OBP-20200: The application cannot be identified. ");
      return [200, { consumer_id: consumer.id, consumer_name: consumer.name }];
    }),
    endpoint("GET", "/berlin-group/v1.3/accounts", ({ caller }) => {
      requireUser(caller);
      return [200, { accounts: [] }];
    }),
    endpoint("POST", "/obp/{version}/signal-channels/{channel}/messages", ({ caller, named }) => {
      requireUser(caller);
      return [201, { channel_name: named.channel }];
    }),
    endpoint("DELETE", "/obp/{version}/signal-channels/{channel}", ({ caller, named }) => {
      requireUser(caller);
      return [200, { channel_name: named.channel, deleted: true }];
    }),
    endpoint("POST", "/obp/{version}/users", ({ request }) => {
      const [name, password] = ["username", "password"].map((field) => stringField(parseJson(request.body), field));
      if (!name || !password || directory.users.has(name)) return [201, {}];
      return [201, { user_id: directory.addUser(name, [], password).id, username: name }];
    }),
    ...SELF_SERVICE.map((path) => endpoint("POST", `/obp/{version}/${path}`, () => [201, {}])),
  ];
}
