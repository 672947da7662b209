import { MongoClient } from "mongodb";
import { Child, freePort, scratchFolder, waitFor } from "./processes.js";
import { findMongo, findRedis } from "./programs.js";

/** After `stop`, each starts again on the same port. */
export class RedisServer {
  async start(...options) {
    this.port ??= await freePort();
    this.url = `redis://127.0.0.1:${this.port}`;
    const args = ["--port", `${this.port}`, "--bind", "127.0.0.1", "--save", "", "--dir", scratchFolder(), ...options];
    this.child = new Child(await findRedis(), args);
    await this.child.printed(/Ready to accept connections/);
    return this;
  }

  stop() {
    return this.child?.stop();
  }
}

export class MongoServer {
  folder = scratchFolder();

  async start({ replicaSet = false } = {}) {
    this.port ??= await freePort();
    this.url = `mongodb://127.0.0.1:${this.port}`;
    const args = [
      "--port",
      `${this.port}`,
      "--bind_ip",
      "127.0.0.1",
      "--dbpath",
      this.folder,
      "--nounixsocket",
      "--quiet",
    ];
    this.child = new Child(await findMongo(), [
      ...args,
      "--wiredTigerCacheSizeGB",
      "0.5",
      ...(replicaSet ? ["--replSet", "test"] : []),
    ]);
    await this.child.printed(/Waiting for connections/);
    if (replicaSet) {
      const client = new MongoClient(this.url, { directConnection: true });
      const admin = client.db("admin");
      await admin.command({ replSetInitiate: { _id: "test", members: [{ _id: 0, host: `127.0.0.1:${this.port}` }] } });
      await waitFor("a primary", async () => (await admin.command({ hello: 1 })).isWritablePrimary);
      await client.close();
    }
    return this;
  }

  stop() {
    return this.child?.stop();
  }
}
