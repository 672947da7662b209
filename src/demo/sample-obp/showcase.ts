// The Consumers that `up` offers to try.
import type { Settings } from "../../config/schema.js";
import type { Limits } from "../../policy/periods.js";
import type { Directory } from "./directory.js";

const CONSUMERS: readonly { id: string; about: string; records: readonly Partial<Limits>[] }[] = [
  { id: "limited", about: "5 calls a minute; the sixth gets OBP-10018", records: [{ minute: 5 }] },
  {
    id: "overlapping",
    about: "Two records, summed to 15 a second and 150 a minute",
    records: [
      { second: 10, minute: 100 },
      { second: 5, minute: 50 },
    ],
  },
  {
    id: "suspended",
    about: "Suspended: every call is refused",
    records: [{ second: 0, minute: 0, hour: 0, day: 0, week: 0, month: 0 }],
  },
];

export const ADMIN_ROLES = [
  ...["CanCreateRateLimits", "CanUpdateRateLimits", "CanDeleteRateLimits", "CanReadCallLimits", "CanGetRateLimits"],
  ...["CanGetCurrentConsumer", "CanGetConsumers", "CanGetConfig"],
  ...["CanCreateIpPenalty", "CanGetIpPenalties", "CanDeleteIpPenalty"],
  "CanCreateApiProductSubscriptionAtOneBank",
  "CanUpdateApiProductSubscriptionStatusAtOneBank",
  "CanDeleteApiProductSubscriptionAtOneBank",
];

/** Gives the settings with which the limiter can mirror the records. */
export function fillShowcase(directory: Directory): Partial<Settings> {
  const user = directory.addUser("sample-user");
  for (const { id, records } of CONSUMERS) {
    directory.addToken({ consumer: directory.addConsumer(id), user }, `sample-${id}`);
    for (const limits of records) directory.addRecord(id, limits);
  }
  directory.addToken(
    { consumer: directory.addConsumer("admin"), user: directory.addUser("admin", ADMIN_ROLES) },
    "sample-admin",
  );
  directory.products.set("standard", { limits: { second: 10, minute: 100 } });
  const sync = directory.addUser("limiter-sync", [
    "CanReadCallLimits",
    "CanGetConfig",
    "CanGetConsumers",
    "CanGetRateLimits",
  ]);
  return {
    "obp.sync.username": sync.name,
    "obp.sync.password": sync.password,
    "obp.sync.consumer_key": directory.addConsumer("obp-limiter").key,
  };
}

export function callsToTry(origin: string): string[] {
  const admin = "curl -H 'DirectLogin: token=sample-admin'";
  const banks = `${origin}/obp/v6.0.0/banks`;
  return [
    ...CONSUMERS.flatMap(({ id, about }) => [`# ${about}`, `curl -i -H 'DirectLogin: token=sample-${id}' ${banks}`]),
    "# Anonymous, limited by address",
    `curl -i ${banks}`,
    "# Sign-up, a self-service scope; the fourth in a minute gets a warning",
    `curl -i -X POST ${origin}/obp/v6.0.0/users`,
    "# OBP's own reports, with the limiter's figures in them",
    `${admin} ${origin}/obp/v6.0.0/management/consumers/overlapping/active-rate-limits`,
    `${admin} ${origin}/obp/v6.0.0/management/consumers/limited/call-counters`,
  ];
}
