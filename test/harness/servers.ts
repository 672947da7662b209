import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { MongoClient } from "mongodb";
import { Child, freePort, scratchFolder, waitFor } from "./processes.js";
import { findMongo, findRedis } from "./programs.js";

const tlsOptions = ({ certFile, keyFile }) => [
  ...["--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile],
  ...["--tls-replication", "yes", "--tls-cluster", "yes"],
];

/** After `stop`, each starts again on the same port. */
export class RedisServer {
  folder = scratchFolder();

  /** With a certificate it speaks only TLS, and wants the same certificate from its clients. */
  constructor(tls) {
    this.tls = tls;
  }

  async start(...options) {
    this.port ??= await freePort();
    this.url = `${this.tls ? "rediss" : "redis"}://127.0.0.1:${this.port}`;
    const listen = this.tls
      ? ["--port", "0", "--tls-port", `${this.port}`, ...tlsOptions(this.tls)]
      : ["--port", `${this.port}`];
    // A Sentinel needs a file that it can write to.
    const file = join(this.folder, "redis.conf");
    writeFileSync(file, "");
    this.child = new Child(await findRedis(), [
      file,
      ...listen,
      "--bind",
      "127.0.0.1",
      "--dir",
      this.folder,
      ...(options.includes("--sentinel") ? [] : ["--save", "", "--repl-diskless-sync-delay", "0"]),
      ...options,
    ]);
    await this.child.printed(/Ready to accept connections|Sentinel ID is/);
    return this;
  }

  /** One command, on a connection of its own. */
  async call(...command) {
    const { cert, key } = this.tls ?? {};
    const client = new Redis(this.url, {
      enableReadyCheck: false,
      protocol: 2,
      tls: this.tls && { cert, key, ca: cert },
    });
    return client.call(...command).finally(() => client.disconnect());
  }

  signal(name) {
    this.child.process.kill(name);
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
