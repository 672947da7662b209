// What is sent. Each workload is a list of requests, which the load goes round and round.
import { createHash } from "node:crypto";
import { limitsFrom } from "../src/policy/periods.js";

/** High enough that every call is allowed, and low enough for the peers' 32 bits. */
export const PLENTY = 1_000_000_000;
const ALL_SIX = limitsFrom(() => PLENTY);
const ACCOUNTS = "/obp/v6.0.0/banks/gh.29.uk/accounts?limit=50";

const CLIENT = { "user-agent": "okhttp/4.12.0", accept: "application/json" };
const BROWSER = {
  "user-agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
  accept: "application/json, text/plain, */*",
  "accept-encoding": "gzip, deflate, br, zstd",
  "accept-language": "en-GB,en;q=0.9,de;q=0.8",
  origin: "https://app.bank.example",
  referer: "https://app.bank.example/accounts",
  "sec-ch-ua": '"Chromium";v="140", "Not=A?Brand";v="24"',
  "sec-ch-ua-mobile": "?0",
  "sec-ch-ua-platform": '"Linux"',
  "sec-fetch-dest": "empty",
  "sec-fetch-mode": "cors",
  "sec-fetch-site": "same-site",
  priority: "u=1, i",
  cookie: `session=${"5f2c".repeat(16)}; theme=dark`,
};

export const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const idOf = (index) =>
  createHash("md5")
    .update(`${index}`)
    .digest("hex")
    .replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
/** In the range that is set aside for benchmarks. These only ever appear in a header. */
const addressOf = (index) => `198.${18 + (index >> 16)}.${(index >> 8) & 255}.${index & 255}`;

export const request = (index, method, path, headers) => ({
  method,
  path,
  headers: { ...CLIENT, "x-request-id": idOf(-index), "x-forwarded-for": addressOf(index), ...headers },
});

const directLogin = (directory, consumer) => ({ directlogin: `token=${directory.addToken({ consumer })}` });

/** `keys` are what a peer is handed in place of credentials. */
const consumers = (count, limits = ALL_SIX, credential = directLogin) => ({
  limits,
  keys: many(count, (index) => `c${index}`),
  counters: ["consumer:*", "month"],
  requests: (directory) =>
    many(count, (index) => {
      const consumer = directory.addConsumer(idOf(index));
      directory.addRecord(consumer.id, limits);
      return request(index, "GET", ACCOUNTS, credential(directory, consumer));
    }),
});

const scale = (count) => ({
  ...consumers(count),
  keys: undefined,
  routes: many(count / 100, (index) => ({
    path: `/obp/{version}/banks/{bank}/product-${index}/**`,
    self_service: "lookup",
  })),
  penalties: many(count / 10, (index) =>
    index % 10 ? `100.64.${index >> 8}.${index & 255}` : `100.${65 + (index >> 8)}.${index & 255}.0/24`,
  ),
});

const FLOODER_LIMITS = { ...ALL_SIX, hour: 100 };

/** 200 Consumers by Zipf's law, every other one unlimited; a tenth of the calls anonymous; a third from one flooder. */
function mixedDay() {
  const shares = many(200, (rank) => 1 / (rank + 1));
  const total = shares.reduce((a, b) => a + b);
  const byRank = shares.flatMap((share, rank) =>
    many(Math.round((17_000 * share) / total), () => `${rank % 2 ? "free" : "c"}${rank}`),
  );
  const keys = [...byRank, ...many(3000, (index) => `anonymous${index % 1000}`), ...many(10_000, () => "flooder")]
    .map((key, index) => [idOf(index), key])
    .sort()
    .map(([, key]) => key);
  const floods = (calls) =>
    Math.floor(calls / keys.length) * 10_000 +
    keys.slice(0, calls % keys.length).filter((key) => key === "flooder").length;
  return {
    limits: ALL_SIX,
    keys,
    /** By a key or its start. A period that is left out has no limit. */
    otherLimits: { flooder: FLOODER_LIMITS, "free*": {}, "anonymous*": { hour: PLENTY } },
    allows: (calls) => calls - floods(calls) + FLOODER_LIMITS.hour,
    settings: { user_consumer_limit_anonymous_access: PLENTY },
    counters: ["*", "hour"],
    requests(directory) {
      const callers = [...new Set(keys)].map((key, index) => {
        if (key.startsWith("anonymous")) return [key, request(index, "GET", ACCOUNTS)];
        const consumer = directory.addConsumer(idOf(index));
        if (!key.startsWith("free")) directory.addRecord(consumer.id, key === "flooder" ? FLOODER_LIMITS : ALL_SIX);
        return [key, request(index, "GET", ACCOUNTS, directLogin(directory, consumer))];
      });
      const byKey = new Map(callers);
      return keys.map((key) => byKey.get(key));
    },
  };
}

export const WORKLOADS = {
  "one-consumer": () => consumers(1),
  consumers: () => consumers(10_000),
  cluster: () => ({ ...consumers(10_000), keys: undefined, cluster: true, settings: { "redis.topology": "cluster" } }),
  "refused-flood": () => ({ ...consumers(1, FLOODER_LIMITS), allows: () => FLOODER_LIMITS.hour }),
  mixed: mixedDay,
  group: () => ({
    ...consumers(10_000),
    keys: undefined,
    routes: [{ path: "/obp/{version}/banks/{bank}/accounts", group: "accounts" }],
    settings: { "groups.accounts": { per_minute: PLENTY, per_day: PLENTY } },
  }),
  anonymous: () => ({
    settings: { user_consumer_limit_anonymous_access: PLENTY },
    counters: ["anonymous:*", "hour"],
    requests: () => many(10_000, (index) => request(index, "GET", ACCOUNTS)),
  }),
  "self-service": () => ({
    settings: {
      user_consumer_limit_anonymous_access: PLENTY,
      "self_service.rate_limit": {
        mode: "enforce",
        signup: { per_ip: { per_minute: PLENTY, per_hour: PLENTY, per_day: PLENTY }, "global.per_hour": PLENTY },
      },
    },
    counters: ["self_service:signup:address:*", "day"],
    requests: () => many(10_000, (index) => request(index, "POST", "/obp/v6.0.0/users")),
  }),
  logins: () => ({
    settings: {
      "auth.rate_limit": { per_ip: { per_minute: PLENTY, per_hour: PLENTY }, "per_user.per_minute": PLENTY },
    },
    counters: ["auth:address:*", "hour"],
    requests: () =>
      many(10_000, (index) =>
        request(index, "POST", "/my/logins/direct", {
          directlogin: `username="user${index}@bank.example", password="${idOf(index)}", consumer_key="${idOf(1)}"`,
        }),
      ),
  }),
  browser: () => ({
    ...consumers(10_000, ALL_SIX, (directory, { key }) => ({
      ...BROWSER,
      authorization: `Bearer ${directory.sign({ azp: key, exp: Math.floor(Date.now() / 1000) + 7200, roles: "r".repeat(640) })}`,
    })),
    keys: undefined,
  }),
  "scale-tenth": () => scale(10_000),
  scale: () => scale(100_000),
};

/** As many records as a replica is stated to hold, and as many callers as it remembers. */
export function maximum() {
  const workload = consumers(500_000);
  return { ...workload, keys: undefined, requests: (directory) => workload.requests(directory).slice(0, 250_000) };
}
