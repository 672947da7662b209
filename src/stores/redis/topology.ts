// The three shapes of Redis, behind the few things that differ between them.
import { once } from "node:events";
import { isIP } from "node:net";
import { type ConnectionOptions, checkServerIdentity, connect, type SecureContextOptions } from "node:tls";
import slotOf from "cluster-key-slot";
import { Cluster, Redis, type RedisOptions } from "ioredis";
import { hostOf, type TcpAddress } from "../../config/values.js";
import { NO_ADDRESS } from "./settings-errors.js";

export interface RedisLocation {
  readonly url: string;
  readonly topology: "standalone" | "sentinel" | "cluster";
  /** Sentinels or Cluster nodes beside the URL's own. */
  readonly otherNodes: readonly TcpAddress[];
  readonly sentinel: Readonly<Record<"name" | "username" | "password", string | undefined>>;
  /** For a rediss:// URL. */
  readonly tls: SecureContextOptions;
}

export interface Topology {
  readonly client: Redis | Cluster;
  /** Resolves when the first attempt to connect has ended, either way. */
  readonly firstAttempt: Promise<unknown>;
  /** Keys can share a script call only if they share a slot. */
  slotOf(key: string): number;
  primaryOf(key: string): Redis | undefined;
  /** Finds out whether another node has taken over. */
  rediscover(): void;
}

export interface ErrorListener {
  /** Redis cannot be used. */
  onError(error: Error): void;
  /** One node or Sentinel gave an error, which the others may make up for. */
  onNodeError(error: Error): void;
}

/** Longer than a command's timeout, or a slow handshake could never finish. */
const HANDSHAKE_TIMEOUT_MS = 3000;
/** How long a Sentinel or a Cluster node may take to say who is primary, before the next is asked. */
const DISCOVERY_TIMEOUT_MS = 1000;

const retryStrategy = (attempt: number): number => Math.min(attempt * 50, 500);

const NODE_OPTIONS = {
  // A command that waited for a connection, or went twice, would count a call that was answered long ago.
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  connectTimeout: HANDSHAKE_TIMEOUT_MS,
  disconnectTimeout: 0,
  // A demoted primary keeps its connections; the address may lead to the new one.
  reconnectOnError: (error: Error): boolean => error.message.includes("READONLY"),
} satisfies RedisOptions;

export function connectTo(location: RedisLocation, listener: ErrorListener): Topology {
  const url = new URL(location.url);
  const host = hostOf(url);
  const tls = url.protocol === "rediss:" ? tlsTo(host, location.tls) : undefined;
  const seeds = [
    { host, port: Number(url.port || (location.topology === "sentinel" ? 26379 : 6379)) },
    ...location.otherNodes,
  ];
  // ioredis keeps to itself why a handshake with a Sentinel failed, and at times one with a Cluster's node.
  const handshakes =
    location.topology !== "standalone" && tls ? seeds.map((seed) => tryHandshake({ ...seed, ...tls }, listener)) : [];
  if (location.topology === "cluster") {
    const login = { username: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
    const topology = cluster(seeds, { ...NODE_OPTIONS, ...login, tls }, listener);
    return { ...topology, firstAttempt: Promise.all([topology.firstAttempt, ...handshakes]) };
  }
  const sentinel: RedisOptions = {
    sentinels: seeds,
    name: location.sentinel.name,
    sentinelUsername: location.sentinel.username,
    sentinelPassword: location.sentinel.password,
    sentinelTLS: tls,
    // The primary's name is known only once a Sentinel has given it, and ioredis connects with what this returns.
    tls: tls && withoutServerName(tls),
    natMap: (address) => {
      const at = address.lastIndexOf(":");
      const node = address.slice(0, at);
      return { host: node, port: Number(address.slice(at + 1)), servername: serverName(node) ?? tls?.servername };
    },
    enableTLSForSentinelMode: tls !== undefined,
    sentinelRetryStrategy: retryStrategy,
    sentinelReconnectStrategy: retryStrategy,
    sentinelCommandTimeout: DISCOVERY_TIMEOUT_MS,
    // Or an old primary that still answers would go on taking counts that the new one never sees.
    failoverDetector: true,
  };
  const options = { ...NODE_OPTIONS, retryStrategy, tls, ...(location.topology === "sentinel" && sentinel) };
  const client = new Redis(location.url, options).on("error", listener.onError);
  client.on("sentinelError", ({ message }: Error) => listener.onNodeError(new Error(`Sentinel: ${message}`)));
  client.on("error", ({ command }: Error & { command?: { name: string } }) => {
    // ioredis would go on in database 0, which may be another program's.
    if (command?.name === "select") client.stream.destroy();
  });
  limitHandshakes(client);
  const attempt = Promise.all([firstAttempt(client), ...handshakes]);
  return { client, firstAttempt: attempt, slotOf: () => 0, primaryOf: () => client, rediscover: () => undefined };
}

async function tryHandshake(options: ConnectionOptions, listener: ErrorListener): Promise<void> {
  const socket = connect(options).on("error", listener.onNodeError);
  await once(socket, "secureConnect", { signal: AbortSignal.timeout(DISCOVERY_TIMEOUT_MS) }).catch(() => undefined);
  socket.destroy();
}

function cluster(seeds: readonly TcpAddress[], redisOptions: RedisOptions, listener: ErrorListener): Topology {
  const client = new Cluster([...seeds], {
    redisOptions,
    enableOfflineQueue: false,
    clusterRetryStrategy: retryStrategy,
    clusterNodeRetryStrategy: retryStrategy,
    // The shards that are up must be used while another is not.
    enableReadyCheck: false,
    // Only a command that Redis has turned away is sent again, as while its slot moves.
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    retryDelayOnTryAgain: 10,
    slotsRefreshTimeout: DISCOVERY_TIMEOUT_MS,
    // The name is kept, since a certificate is checked against it.
    dnsLookup: (name, resolved) => resolved(null, name),
  });
  const nodes = new Map<string, Redis>();
  client.on("error", (error: Error & { lastNodeError?: Error }) => listener.onError(error.lastNodeError ?? error));
  client.on("node error", listener.onNodeError);
  client.on("+node", (node: Redis) => {
    nodes.set(`${node.options.host}:${node.options.port}`, node);
    limitHandshakes(node);
    const { tls, host = "" } = node.options;
    if (typeof tls === "object") node.options.tls = { ...tls, servername: serverName(host) ?? tls.servername };
    // Left to its first command, connecting would fail open every call that came meanwhile.
    node.connect().catch(() => undefined);
  });
  client.on("refresh", () => {
    if (client.slots.some((addresses) => addresses.length === 0)) listener.onNodeError(new Error(NO_ADDRESS));
    const current = new Set(client.nodes());
    for (const [address, node] of nodes) if (!current.has(node)) nodes.delete(address);
  });
  return {
    client,
    firstAttempt: firstAttempt(client).then(() => Promise.all(client.nodes("master").map(firstAttempt))),
    slotOf,
    primaryOf: (key) => nodes.get(client.slots[slotOf(key)]?.[0] ?? ""),
    rediscover(): void {
      if (client.status !== "ready") return;
      // When no known node answers, they may all have moved, and only the URL's name leads to them.
      client.refreshSlotsCache((error) => error && client.status === "ready" && client.disconnect(true));
    },
  };
}

async function firstAttempt(client: Redis | Cluster): Promise<void> {
  if (client.status !== "ready")
    await Promise.race([once(client, "ready"), once(client, "close")]).catch(() => undefined);
}

function limitHandshakes(node: Redis): void {
  node.on("connect", () => {
    const { stream } = node;
    setTimeout(() => {
      if (node.status === "connect") stream.destroy(new Error("Redis did not finish the handshake"));
    }, HANDSHAKE_TIMEOUT_MS).unref();
  });
}

function tlsTo(urlHost: string, context: SecureContextOptions): ConnectionOptions {
  return {
    ...context,
    servername: serverName(urlHost),
    // Sentinel and Cluster often announce a node by an address that its certificate cannot name. Node passes the name
    // that was sent, so the node's own is taken from the connection's options.
    checkServerIdentity(this: ConnectionOptions, name, certificate) {
      return checkServerIdentity(this.host ?? name, certificate) && checkServerIdentity(urlHost, certificate);
    },
  };
}

/** Node sends no SNI unless it is told to, and SNI cannot be an address. */
function serverName(host: string): string | undefined {
  return isIP(host) ? undefined : host;
}

function withoutServerName({ servername: _, ...options }: ConnectionOptions): ConnectionOptions {
  return options;
}
