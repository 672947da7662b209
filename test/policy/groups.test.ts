import { writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { atOnce, statuses, times } from "../harness/http.js";
import { clusterOfOne } from "../harness/redis-groups.js";
import { RedisServer } from "../harness/servers.js";
import { recordDocument } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

const ROUTES = [
  { path: "/obp/v6.0.0/banks", cost: 1 },
  { path: "/obp/v5.1.0/banks", cost: 5 },
  { path: "/obp/v5.0.0/banks", cost: 1, group: "payments" },
  { path: "/obp/v4.0.0/banks", cost: 3, group: "payments" },
];

test.each(["standalone", "cluster"])(
  "three replicas on a %s Redis never go over with mixed costs and groups, and a refusal spends nothing",
  async (topology) => {
    const cluster = topology === "cluster" ? forThisTest(await clusterOfOne()) : undefined;
    // OBP makes ids with braces, which are a hash tag to Redis.
    const ids = ["plain", "{Some(app)}_1"];
    const stack = await startStack({
      replicas: 3,
      ...(cluster && { redisUrl: cluster.url }),
      settings: {
        "redis.topology": topology,
        "redis.timeout_ms": 1400,
        "groups.payments.per_day": 40,
        "quota.windows": "calendar",
      },
      async prepare({ folder, records }) {
        writeFileSync(join(folder, "routes.yaml"), stringify({ routes: ROUTES }));
        await records.insertMany(ids.map((id) => recordDocument(id, { month: 300 })));
        return { routes_file: "routes.yaml" };
      },
    });
    const tokens = ids.map((id) =>
      stack.directory.addToken({ consumer: stack.directory.addConsumer(id), user: stack.user }),
    );
    const agent = new Agent({ keepAlive: true, maxSockets: 250 });
    onTestFinished(() => agent.destroy());
    const call = (who, path) => stack.call(path, { agent, headers: { DirectLogin: `token=${tokens[who]}` } });
    const send = async (at) => {
      const [who, route] = [at % 2, ROUTES[(at >> 1) % 4]];
      return { who, route, ...(await call(who, route.path)) };
    };
    // So that every replica knows both callers before the rush.
    const answers = [...(await times(8, send)), ...(await atOnce(1000, send))];

    for (const [who, id] of ids.entries()) {
      const served = answers.filter((answer) => answer.who === who && answer.status === 200);
      const spent = (calls) => calls.reduce((sum, { route }) => sum + route.cost, 0);
      expect(spent(served)).toBeOneOf([296, 297, 298, 299, 300]);
      expect((await stack.counters(`consumer:${id}`)).month).toBe(spent(served));
      const keys = await stack.redis.keys(`${stack.name}:count:group:payments:*`);
      const state = await stack.redis.getBuffer(keys.find((key) => key.includes(id)));
      expect(state.readUIntLE(5 * 12, 6)).toBe(spent(served.filter(({ route }) => route.group)));
      expect(state.readUIntLE(5 * 12, 6)).toBeOneOf([38, 39, 40]);
    }
    expect(new Set(statuses(answers))).toEqual(new Set([200, 429]));
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  },
);

test("while Redis is down, the limiters that redis.count_locally_when_down names go on counting", async () => {
  const redis = forThisTest(await new RedisServer().start());
  const stack = await startStack({
    redisUrl: redis.url,
    settings: { "redis.count_locally_when_down": ["auth"], user_consumer_limit_anonymous_access: 1 },
  });
  await redis.stop();
  const guess = () =>
    stack.call("/my/logins/direct", { method: "POST", headers: { DirectLogin: "username=u,password=guess" } });
  expect(statuses(await times(8, guess))).toEqual([401, 401, 401, 401, 401, 401, 429, 429]);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  expect(statuses(await times(2, () => stack.call()))).toEqual([200, 200]);
});
