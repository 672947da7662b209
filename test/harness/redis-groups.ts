import slotOf from "cluster-key-slot";
import { freePort, waitFor } from "./processes.js";
import { RedisServer } from "./servers.js";

const inSync = (replica) =>
  waitFor("a replica to catch up", async () =>
    (await replica.call("INFO", "replication")).includes("master_link_status:up"),
  );

class RedisGroup {
  servers = [];

  /** `options` are for each server that holds data. */
  constructor({ tls, options = [] } = {}) {
    Object.assign(this, { tls, options });
  }

  add(...options) {
    const server = new RedisServer(this.tls);
    this.servers.push(server);
    return server.start(...options);
  }

  stop() {
    return Promise.all(this.servers.map((server) => server.stop()));
  }
}

/** A primary, a replica and a Sentinel. */
export class SentinelGroup extends RedisGroup {
  async start() {
    this.primary = await this.add(...this.options);
    this.replica = await this.add(...this.options, "--replicaof", "127.0.0.1", `${this.primary.port}`);
    await inSync(this.replica);
    this.sentinel = await this.add("--sentinel");
    await this.sentinel.call("SENTINEL", "MONITOR", "obp", "127.0.0.1", this.primary.port, 1);
    await this.sentinel.call("SENTINEL", "SET", "obp", "down-after-milliseconds", 1000, "failover-timeout", 5000);
    await waitFor("Sentinel to know the replica", async () =>
      (await this.sentinel.call("SENTINEL", "REPLICAS", "obp"))[0]?.includes("ok"),
    );
    this.url = this.sentinel.url;
    this.settings = { "redis.topology": "sentinel", "redis.sentinel.name": "obp" };
    return this;
  }

  promoted() {
    return waitFor("a new primary", async () =>
      (await this.sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "obp")).includes(`${this.replica.port}`),
    );
  }
}

/** One node that holds every slot. */
export async function clusterOfOne(options = ["--cluster-announce-ip", "127.0.0.1"]) {
  const node = await new ClusterGroup({ options }).addNode();
  await node.call("CLUSTER", "ADDSLOTSRANGE", 0, 16_383);
  await waitFor("the Cluster to serve", async () => /cluster_state:ok/.test(await node.call("CLUSTER", "INFO")));
  return node;
}

const SHARD_SLOTS = 5462;

/** Three shards, of which the first has a replica. */
export class ClusterGroup extends RedisGroup {
  async start() {
    const nodes = await Promise.all([0, 1, 2, 3].map(() => this.addNode()));
    this.shards = nodes.slice(0, 3);
    [this.primary, , , this.replica] = nodes;
    for (const [at, shard] of this.shards.entries()) {
      await shard.call("CLUSTER", "ADDSLOTSRANGE", at * SHARD_SLOTS, Math.min((at + 1) * SHARD_SLOTS, 16_384) - 1);
      await shard.call("CLUSTER", "SET-CONFIG-EPOCH", at + 1);
    }
    for (const node of nodes.slice(1)) await this.primary.call("CLUSTER", "MEET", "127.0.0.1", node.port, node.busPort);
    await this.everyNodeSays(["INFO"], /cluster_state:ok.*cluster_slots_ok:16384.*cluster_known_nodes:4/s);
    const id = await this.primary.call("CLUSTER", "MYID");
    await waitFor("a replica", () => this.replica.call("CLUSTER", "REPLICATE", id).catch(() => false));
    await Promise.all([inSync(this.replica), this.everyNodeSays(["NODES"], /slave/)]);
    this.url = this.primary.url;
    this.settings = { "redis.topology": "cluster" };
    return this;
  }

  async addNode() {
    const busPort = await freePort();
    const options = [
      ...["--cluster-enabled", "yes", "--cluster-port", `${busPort}`, "--cluster-node-timeout", "1000"],
      ...["--cluster-require-full-coverage", "no", ...this.options],
    ];
    return Object.assign(await this.add(...options), { busPort, options });
  }

  async everyNodeSays(command, pattern) {
    for (const node of this.servers)
      await waitFor(`${pattern}`, async () => pattern.test(await node.call("CLUSTER", ...command)));
  }

  promoted() {
    return waitFor("a new primary", async () => (await this.replica.call("ROLE"))[0] === "master");
  }

  shardOf(key) {
    return this.shards[Math.floor(slotOf(key) / SHARD_SLOTS)];
  }
}
