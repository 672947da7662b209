import { causeOf } from "../base/outage.js";
import { loadConfig } from "../config/config.js";
import { forEachGently } from "../obp/each-consumer.js";
import type { Generation } from "../obp/generations.js";
import { ListRefused, listConsumers } from "../obp/records-feed.js";
import { grantScope, type Scope, scopesOf } from "../obp/scopes.js";
import type { SyncSession } from "../obp/sync-session.js";
import { CommandError, EXIT } from "./exit-codes.js";
import { adminCredential, adminSession, obpUrlIn, withObp } from "./obp-access.js";
import { print, printTable } from "./output.js";
import { showProgress } from "./progress.js";

interface PrepareOptions {
  readonly obp?: string;
  readonly config?: string;
  readonly dryRun?: boolean;
}

interface ListedConsumer {
  readonly id: string;
  readonly name: string | undefined;
}

export async function prepareObp(ids: readonly string[], options: PrepareOptions): Promise<void> {
  const { settings } = loadConfig({ file: options.config, environment: process.env });
  const url = obpUrlIn(options.obp, settings);
  if (url === undefined) throw new CommandError("name your OBP: pass --obp, or --config with an obp.url", EXIT.usage);

  await withObp(url, settings, async (obp, generations) => {
    const generation = await generations.detect();
    const { name, namingScope } = generation;
    if (namingScope === undefined) return print(`${url} is of generation ${name}, which needs no preparing.`);

    const credential = adminCredential(process.env);
    if (credential.kind === "direct_login" && credential.username === settings["obp.sync.username"])
      throw new CommandError("log in as yourself: the sync user must never be able to grant Scopes", EXIT.usage);
    const session = adminSession(credential, obp);
    const held = await readScopes(session, ids).catch((error: unknown) => {
      throw new CommandError(`${withHint(error)}. Nothing was changed.`, EXIT.failed);
    });
    printNewlyPermitted(held, namingScope, ids.length > 0);

    const lacking = [...held].filter(([, scopes]) => !scopes.some((scope) => isNaming(scope, namingScope)));
    if (!options.dryRun)
      await grantAll(
        session,
        lacking.map(([{ id }]) => id),
        namingScope,
      );
    const granted = `${options.dryRun ? "Dry run. It would be" : "It has been"} granted to ${lacking.length}`;
    print("", `Consumers that had ${namingScope}: ${held.size - lacking.length} of ${held.size}. ${granted}.`);
    printNextSteps(generation);
  });
}

async function readScopes(session: SyncSession, ids: readonly string[]): Promise<Map<ListedConsumer, Scope[]>> {
  const names = ids.length > 0 ? new Map(ids.map((id) => [id, undefined])) : await listConsumers(session);
  const consumers = Array.from(names, ([id, name]) => ({ id, name }));
  const held = new Map<ListedConsumer, Scope[]>(consumers.map((consumer) => [consumer, []]));
  await withProgress("Reading Scopes", consumers, async (consumer) => {
    held.set(consumer, await scopesOf(session, consumer.id));
  });
  return held;
}

async function grantAll(session: SyncSession, ids: readonly string[], role: string): Promise<void> {
  let granted = 0;
  await withProgress("Granting", ids, async (id) => {
    await grantScope(session, id, role);
    granted++;
  }).catch((error: unknown) => {
    const message = `${withHint(error)}. ${granted} of ${ids.length} were granted; it is safe to run again.`;
    throw new CommandError(message, granted > 0 ? EXIT.incomplete : EXIT.failed);
  });
}

function withProgress<T>(text: string, items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  let done = 0;
  const endProgress = showProgress(() => ({ share: done / items.length, text }));
  return forEachGently(items, async (item) => {
    await work(item);
    done++;
  }).finally(endProgress);
}

function isNaming({ role, bank }: Scope, namingScope: string): boolean {
  return role === namingScope && bank === "";
}

function printNewlyPermitted(held: Map<ListedConsumer, Scope[]>, namingScope: string, onlySome: boolean): void {
  print(
    "With allow_entitlements_or_scopes=true, whoever logs in through a Consumer may use its Scopes as Roles.",
    `${namingScope} lets them read that Consumer's id, name, description, limits and counters.`,
  );
  const rows = [...held].flatMap(([{ id, name = "" }, scopes]) =>
    scopes.filter((scope) => !isNaming(scope, namingScope)).map(({ role, bank }) => [id, name, role, bank]),
  );
  const among = onlySome ? " among those named" : "";
  if (rows.length === 0) {
    print(`No Consumer${among} holds any other Scope, so the prop would permit nothing else.`);
    return;
  }
  print(`The prop would also let every user of these Consumers${among} act with these Roles:`, "");
  printTable(["CONSUMER", "NAME", "ROLE", "BANK"], rows);
  print("", "Delete any of these Scopes that should not be enough by itself, before you set the prop.");
}

function printNextSteps({ functionsToExclude }: Generation): void {
  print(
    "",
    "Unless they are set already, set these on OBP and restart it. Keep any other names that you exclude today.",
    "  allow_entitlements_or_scopes=true",
    `  rate_limiting.exclude_endpoints=root,${functionsToExclude.join(",")}`,
    "",
    "A Consumer that is created later has no Scope, and its callers are limited by address until you run this again.",
  );
}

function withHint(error: unknown): string {
  const isOverQuota = error instanceof ListRefused && error.status === 429;
  return causeOf(error) + (isOverQuota ? "; raise the limits of the Consumer that you log in through" : "");
}
