import { scratchFolder } from "./processes.js";
import { findEnvoy, findKubernetes, findMongo, findPromtool, findRedis } from "./programs.js";
import { MongoServer, RedisServer } from "./servers.js";

/** One Redis and one MongoDB, for the tests that do not break them. */
export default async function setup({ provide }) {
  for (const find of [findEnvoy, findRedis, findMongo, findPromtool]) await find();
  await findKubernetes("kube-apiserver");
  // Workers are ended without warning, so their files go where this process will remove them.
  process.env.OBP_LIMITER_SCRATCH = scratchFolder();
  const [redis, mongo] = await Promise.all([new RedisServer().start("--appendonly", "yes"), new MongoServer().start()]);
  provide("redisUrl", redis.url);
  provide("mongoUrl", mongo.url);
  return () => Promise.all([redis.stop(), mongo.stop()]);
}
