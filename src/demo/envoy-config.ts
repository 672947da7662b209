// The shipped envoy.yaml, with its addresses changed for a run on this machine and nothing else.

import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { rootCertificates } from "node:tls";
import { parse } from "yaml";
import { type AddressRange, rangeText } from "../base/address-ranges.js";
import { packageFile } from "../base/package.js";
import { hostOf, type ListenAddress, reachable } from "../config/values.js";

export interface EnvoyAddresses {
  /** 0 picks a free one. */
  readonly port: number;
  readonly limiters: readonly { readonly grpc: ListenAddress; readonly management: ListenAddress }[];
  readonly obpUrl: string;
  /** Without it, OBP's gRPC port stays as shipped. */
  readonly obpGrpcPort?: number | undefined;
  readonly obpAuthorities?: readonly string[] | undefined;
  /** The access log's file. Without it there is no log. */
  readonly accessLog?: string | undefined;
  /** The setting trust.certificate.peers. */
  readonly certificatePeers?: readonly AddressRange[] | undefined;
}

interface SocketAddress {
  socket_address: { address: string; port_value: number };
}

interface Cluster {
  name: string;
  cluster_type?: unknown;
  transport_socket?: unknown;
  load_assignment: { endpoints: [{ lb_endpoints: { endpoint: { address: SocketAddress | { pipe: object } } }[] }] };
}

interface ConnectionManager {
  access_log: { typed_config: object }[];
  route_config: { virtual_hosts: [{ routes: { route: { cluster: string; host_rewrite_literal?: string } }[] }] };
}

/** As much of Envoy's bootstrap as is changed here. */
export interface EnvoyConfig {
  admin: { address: SocketAddress };
  static_resources: {
    listeners: [
      {
        address: SocketAddress;
        enable_reuse_port?: boolean;
        filter_chains: [{ filters: [{ typed_config: ConnectionManager }] }];
      },
    ];
    clusters: Cluster[];
  };
}

const SHIPPED = packageFile("envoy/envoy.yaml");
const FILE_LOG = "type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog";
const OBP_GRPC_PORT = 50051;
/** It has no addresses of its own. */
const MANAGEMENT_OR_OBP = "limiter_management_or_obp";

export function localEnvoyConfig(addresses: EnvoyAddresses): EnvoyConfig {
  const { port, limiters, obpUrl, obpGrpcPort, obpAuthorities, accessLog, certificatePeers = [] } = addresses;
  const config: EnvoyConfig = parse(readFileSync(SHIPPED, "utf8"), (key, value) =>
    key === "cidr_ranges" && certificatePeers.length > 0 ? certificatePeers.map(cidrRange) : value,
  );
  const [listener] = config.static_resources.listeners;
  // The other listener is for a deployment's probes.
  config.static_resources.listeners = [listener];
  config.admin.address = socketAddress("127.0.0.1", 0);
  listener.address = socketAddress("127.0.0.1", port);
  // Or a second Envoy would quietly share the port with the first.
  listener.enable_reuse_port = false;
  const manager = listener.filter_chains[0].filters[0].typed_config;
  if (accessLog === undefined) manager.access_log = [];
  else
    for (const { typed_config } of manager.access_log)
      Object.assign(typed_config, { "@type": FILE_LOG, path: accessLog });

  const obp = new URL(obpUrl);
  const secure = obp.protocol === "https:";
  const host = hostOf(obp);
  const targets: Record<string, readonly ListenAddress[]> = {
    limiter: limiters.map(({ grpc }) => reachable(grpc)),
    limiter_management: limiters.map(({ management }) => reachable(management)),
    obp: [{ host, port: Number(obp.port || (secure ? 443 : 80)) }],
    obp_grpc: [{ host, port: obpGrpcPort ?? OBP_GRPC_PORT }],
  };
  for (const cluster of config.static_resources.clusters) {
    if (cluster.name !== MANAGEMENT_OR_OBP) point(cluster, targets[cluster.name] ?? []);
    if (cluster.name === "obp" && secure) cluster.transport_socket = tlsTo(host, obpAuthorities);
  }
  // A remote OBP is usually found by its name, which a client of 127.0.0.1 does not send.
  if (!isIP(host) && host !== "localhost") {
    for (const { route } of manager.route_config.virtual_hosts[0].routes) {
      if (route.cluster === "obp" || route.cluster === MANAGEMENT_OR_OBP) route.host_rewrite_literal = obp.host;
    }
  }
  return config;
}

function point(cluster: Cluster, targets: readonly ListenAddress[]): void {
  if (targets.every((target) => "path" in target || isIP(target.host))) cluster.cluster_type = undefined;
  cluster.load_assignment.endpoints[0].lb_endpoints = targets.map((target) => ({
    endpoint: { address: "path" in target ? { pipe: target } : socketAddress(target.host, target.port) },
  }));
}

function cidrRange(range: AddressRange): object {
  const [address = "", length = isIP(address) === 4 ? 32 : 128] = rangeText(range).split("/");
  return { address_prefix: address, prefix_len: Number(length) };
}

function socketAddress(address: string, port: number): SocketAddress {
  return { socket_address: { address, port_value: port } };
}

/** Trusts what the limiter trusts, so that the two agree about OBP's certificate. */
function tlsTo(host: string, given: readonly string[] | undefined): object {
  const extra = process.env.NODE_EXTRA_CA_CERTS;
  const authorities = (given ?? [...rootCertificates, extra ? readFileSync(extra, "utf8") : ""]).join("\n");
  return {
    name: "envoy.transport_sockets.tls",
    typed_config: {
      "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
      sni: isIP(host) ? undefined : host,
      common_tls_context: {
        tls_params: { tls_maximum_protocol_version: "TLSv1_3" },
        validation_context: {
          trusted_ca: { inline_string: authorities },
          match_typed_subject_alt_names: [{ san_type: isIP(host) ? "IP_ADDRESS" : "DNS", matcher: { exact: host } }],
        },
      },
    },
  };
}
