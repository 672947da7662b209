// The costliest requests that a stranger is known to be able to send, each beside a plain one.
import { sign } from "node:crypto";
import { frame } from "../src/base/grpc-frame.js";
import { newCertificate } from "../test/harness/certificates.js";
import { withCallers } from "./load.js";
import { many, PLENTY, request } from "./workloads.js";

const BANKS = "/obp/v6.0.0/banks";
const VERIFY = "/obp/v6.0.0/users/verify-credentials";
/** As much as the shipped Envoy config passes on. */
const [HEADER_BYTES, LOGIN_BODY_BYTES, PUBLISH_BODY_BYTES] = [58_000, 4096, 197_632];

const get = (path, headers) => (at) => request(at % 4, "GET", path, headers?.(at));
const post = (path, body, headers) => (at) => ({
  ...request(at % 4, "POST", path, headers?.(at)),
  body: Buffer.from(body),
});
const filled = (unit, bytes) => unit.repeat(Math.floor(bytes / unit.length));

function signed({ cert, key }, digest = "d") {
  const signature = sign("sha256", Buffer.from("digest: d"), key).toString("base64");
  return { digest, "tpp-signature-certificate": btoa(cert), signature: `headers="digest", signature="${signature}"` };
}

function shapes() {
  const large = newCertificate("large", ["-pkeyopt", "rsa_keygen_bits:4096"]);
  const exponent = newCertificate("exponent", [
    "-pkeyopt",
    "rsa_keygen_bits:3072",
    "-pkeyopt",
    `rsa_keygen_pubexp:0x7${"f".repeat(767)}`,
  ]);
  const [good, bad, odd] = [signed(large), signed(large, "other"), signed(exponent)];
  const claims = Buffer.from(`[${filled("[1],", 2900)}1]`).toString("base64url");
  return {
    "a new junk token each time": get(BANKS, (at) => ({ directlogin: `token=junk${at}` })),
    "32 KB of credential": get(BANKS, () => ({ directlogin: filled("a,", 32_000) })),
    "a login header of commas": post("/my/logins/direct", "", () => ({ directlogin: filled(",", 32_000) })),
    "a gateway's token of nested JSON": get(BANKS, () => ({ dauth: `e30.${claims}.x` })),
    "a path of escapes": get(`/obp${filled(`/${filled("%41a", 64)}`, 4050)}`),
    "a path of escaped slashes": get(`/obp/${filled("a%2F", 4050)}`),
    "58 KB of X-Forwarded-For": get(BANKS, () => ({
      "x-forwarded-for": `${filled("2001:db8::1,", HEADER_BYTES)}198.18.0.1`,
    })),
    "58 KB in 90 headers": get(BANKS, () =>
      Object.fromEntries(many(90, (at) => [`x-${at}`, filled("a", HEADER_BYTES / 90)])),
    ),
    "a provider of escapes": post(
      VERIFY,
      JSON.stringify({ username: "u", provider: filled("%41+", LOGIN_BODY_BYTES - 40) }),
    ),
    "a login body of nested JSON": post(VERIFY, `[${filled("[1],", LOGIN_BODY_BYTES - 4)}1]`),
    "a gRPC publish of tiny fields": post(
      "/code.obp.grpc.signal.g1.SignalChannelsService/Publish",
      frame(Buffer.from(filled("\x10\x01", PUBLISH_BODY_BYTES - 6))),
    ),
    "a good signature by a 4,096-bit key": get(BANKS, () => good),
    "a bad signature by that key": get(BANKS, () => bad),
    "a 3,071-bit exponent": get(BANKS, () => odd),
    "a new certificate each time": get(BANKS, (at) => ({
      ...good,
      "tpp-signature-certificate": btoa(`${at}\n${large.cert}`),
    })),
  };
}

export const SHAPES_WORKLOAD = { settings: { user_consumer_limit_anonymous_access: PLENTY }, requests: () => [] };

/** Each shape is measured once its addresses have used up their allowances, and between two runs of the plain call. */
export async function costOfShapes(entrant) {
  const cost = async (requests, warmUp) => {
    await entrant.send(requests);
    await entrant.measure("direct", (next) => withCallers(next, 64, warmUp));
    return (await entrant.measure("direct", (next) => withCallers(next, 128, { seconds: 1.5 }))).cpu;
  };
  const plain = many(4, get(BANKS));
  let before = await cost(plain, { seconds: 5 });
  const rows = [];
  for (const [at, [shape, make]] of Object.entries(shapes()).entries()) {
    process.stderr.write(`${shape}\n`);
    // Addresses of its own, so that no shape meets the allowance that another has used up.
    const requests = many(shape.endsWith("each time") ? 50_000 : 4, make).map((each) => from(each, at + 1));
    const cpu = await cost(requests, { calls: 5000 });
    const after = await cost(plain, { calls: 2000 });
    const failOpens = await entrant.running.failOpens();
    rows.push({
      shape,
      cpu_us: Math.round(cpu),
      times_plain: Number(((2 * cpu) / (before + after)).toFixed(1)),
      checks:
        failOpens + entrant.totals.errors === 0 ? "ok" : `${failOpens} fail-opens, ${entrant.totals.errors} errors`,
    });
    before = after;
  }
  return rows;
}

function from(each, network) {
  const forwarded = each.headers["x-forwarded-for"].replace(/198\.18\.0\.(\d)$/, `198.18.${network}.$1`);
  return { ...each, headers: { ...each.headers, "x-forwarded-for": forwarded } };
}
