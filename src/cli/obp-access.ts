// For the commands that talk to OBP themselves.
import { pino } from "pino";
import { InputError } from "../base/problems.js";
import type { Environment } from "../config/given-settings.js";
import type { Settings } from "../config/schema.js";
import { obpAuthorities } from "../config/tls-files.js";
import { origin } from "../config/values.js";
import { ObpGeneration } from "../obp/generations.js";
import { ObpClient } from "../obp/obp-client.js";
import { type Credential, SyncSession } from "../obp/sync-session.js";
import { CommandError, EXIT } from "./exit-codes.js";

/** `--obp` comes before the setting. */
export function obpUrlIn(option: string | undefined, settings: Settings): string | undefined {
  const { data, error } = origin.optional().safeParse(option);
  if (error) throw new InputError(error.issues.map(({ message }) => ({ where: "--obp", message })));
  return data ?? settings["obp.url"];
}

export async function withObp<T>(
  url: string,
  settings: Settings,
  work: (obp: ObpClient, generation: ObpGeneration) => Promise<T>,
): Promise<T> {
  const obp = new ObpClient(url, obpAuthorities(settings), settings.apiPathZero);
  return work(obp, new ObpGeneration(obp, pino({ enabled: false }))).finally(() => obp.close());
}

export function adminSession(credential: Credential, obp: ObpClient): SyncSession {
  return new SyncSession(credential, obp, Date.now, { user: "your OBP user", setting: "OBP_ADMIN_USERNAME" });
}

/** From the environment alone, since every user of a machine can read a command line. */
export function adminCredential(environment: Environment): Credential {
  const value = environment.OBP_ADMIN_AUTHORIZATION?.trim();
  const username = environment.OBP_ADMIN_USERNAME?.trim();
  const password = environment.OBP_ADMIN_PASSWORD?.replace(/[\r\n]+$/, "");
  const consumerKey = environment.OBP_ADMIN_CONSUMER_KEY?.trim();
  if (value) return { kind: "authorization", value };
  if (username && password && consumerKey) return { kind: "direct_login", username, password, consumerKey };
  throw new CommandError(
    "this needs an administrator's login to OBP: set OBP_ADMIN_USERNAME, OBP_ADMIN_PASSWORD and " +
      'OBP_ADMIN_CONSUMER_KEY, or set OBP_ADMIN_AUTHORIZATION to "Bearer" and a token',
    EXIT.usage,
  );
}
