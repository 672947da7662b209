// Settings that mean nothing without another. Ignoring one could leave a connection less safe than it was meant to be.

import type { Problem } from "../base/problems.js";
import type { Given } from "./given-settings.js";
import type { SettingName, Settings } from "./schema.js";
import { FOR_ENVOY } from "./tls-files.js";

export function contradictions(settings: Settings, given: ReadonlyMap<string, Given>): Problem[] {
  const topology = settings["redis.topology"];
  // `config check` may run without the URL, which is a secret.
  const url = URL.parse(settings["redis.url"] ?? "rediss://redis");
  const has = (name: SettingName): [string, boolean] => [name, given.has(name)];
  const needs: [names: SettingName[], needed: string, met: boolean][] = [
    [["tls.key_file", "tls.client_ca_file", "tls.listeners"], ...has("tls.cert_file")],
    [["tls.cert_file"], ...has("tls.key_file")],
    [
      ["tls.client_ca_file"],
      "grpc or management in tls.listeners",
      settings["tls.listeners"].some((listener) => FOR_ENVOY.includes(listener)),
    ],
    [["notify.webhook_url"], ...has("notify.webhook_secret")],
    [["redis.key_file"], ...has("redis.cert_file")],
    [["redis.cert_file"], ...has("redis.key_file")],
    [["redis.ca_file", "redis.cert_file"], "a redis.url that starts with rediss://", url?.protocol === "rediss:"],
    [["redis.other_nodes"], "redis.topology: sentinel or cluster", topology !== "standalone"],
    [
      ["redis.sentinel.name", "redis.sentinel.username", "redis.sentinel.password"],
      "redis.topology: sentinel",
      topology === "sentinel",
    ],
    [["redis.topology"], "redis.sentinel.name", topology !== "sentinel" || given.has("redis.sentinel.name")],
    [
      ["redis.topology"],
      "a redis.url with no database number",
      topology !== "cluster" || /^\/?0?$/.test(url?.pathname ?? ""),
    ],
  ];
  return needs.flatMap(([names, needed, met]) =>
    names.flatMap((name) => {
      const where = met ? undefined : given.get(name)?.where;
      return where === undefined ? [] : { where, message: `${name} needs ${needed}` };
    }),
  );
}
