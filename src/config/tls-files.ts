import { X509Certificate } from "node:crypto";
import { createSecureContext, rootCertificates, type SecureContextOptions } from "node:tls";
import { causeOf } from "../base/outage.js";
import { InputError } from "../base/problems.js";
import { readText } from "../base/text-file.js";
import type { Listener, SettingName, Settings } from "./schema.js";

type FileSetting = Extract<SettingName, `${string}_file`>;
type Pems = Partial<Record<"cert" | "key" | "ca", string>>;

/** Both believe the client address that they are given, so only Envoy may call them. */
export const FOR_ENVOY: readonly Listener[] = ["grpc", "management"];

export function hasTls(settings: Settings, listener: Listener): boolean {
  return settings["tls.cert_file"] !== undefined && settings["tls.listeners"].includes(listener);
}

export function listenerPems(settings: Settings): Pems {
  return readPems(settings, { cert: "tls.cert_file", key: "tls.key_file", ca: "tls.client_ca_file" });
}

export function redisPems(settings: Settings): SecureContextOptions {
  return readPems(settings, { cert: "redis.cert_file", key: "redis.key_file", ca: "redis.ca_file" });
}

/** Beside the public authorities, since OBP and its identity providers may not share one. */
export function obpAuthorities(settings: Settings): string[] | undefined {
  const { ca } = readPems(settings, { ca: "obp.ca_file" });
  return ca === undefined ? undefined : [...rootCertificates, ca];
}

/** Throws an InputError that names the setting, unless each file holds what it should and the key fits. */
function readPems(settings: Settings, names: Partial<Record<keyof Pems, FileSetting>>): Pems {
  const pems: Pems = {};
  for (const part of ["ca", "cert", "key"] as const) {
    const name = names[part];
    const file = name && settings[name];
    if (name === undefined || file === undefined) continue;
    const pem = readText(file);
    pems[part] = pem;
    try {
      // Node would take an authority that it cannot read for none, and then fail every handshake.
      if (part === "key") createSecureContext(pems);
      else new X509Certificate(pem);
    } catch (error) {
      const expected = part === "key" ? `the unencrypted PEM key of ${names.cert}` : "a PEM certificate";
      throw new InputError([{ where: file, message: `${name} must be ${expected} (${causeOf(error)})` }]);
    }
  }
  return pems;
}
