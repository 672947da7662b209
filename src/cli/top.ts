import { setTimeout as sleep } from "node:timers/promises";
import { causeOf } from "../base/outage.js";
import { type Caller, type Traffic, TrafficSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { type ClientOptions, show, withOperator } from "./operator-client.js";
import { print, printTable } from "./output.js";
import { timeText } from "./tables.js";

const REFRESH_MS = 2000;

interface TopOptions extends ClientOptions {
  readonly minutes: number;
  readonly limit?: number;
  readonly once?: boolean;
}

export async function top(options: TopOptions): Promise<void> {
  const live = process.stdout.isTTY && !options.json && !options.once;
  // Four tables and their headings share the screen.
  const fitting = Math.max(1, Math.min(10, Math.floor((process.stdout.rows - 11) / 4)));
  const { minutes, limit = live ? fitting : undefined } = options;
  const read = (): Promise<Traffic> => withOperator(options, (operator) => operator.getTraffic({ minutes, limit }));
  let latest: Traffic | string = await read();
  if (!live) return show(options, TrafficSchema, latest, printTraffic);
  for (;;) {
    console.clear();
    if (typeof latest === "string") print(`Trying again: ${latest}`);
    else printTraffic(latest);
    await sleep(REFRESH_MS);
    latest = await read().catch(causeOf);
  }
}

function printTraffic(traffic: Traffic): void {
  const { from, allowed = 0, warned = 0, refused = 0, incomplete } = traffic.totals ?? {};
  print(`All replicas, since ${timeText(from)}: ${allowed} allowed, ${warned} warned, ${refused} refused`);
  if (incomplete) print("Calls are missing from these figures, since Redis was down or lost data in this time.");
  if (allowed + warned + refused === 0) return;
  print("The counts below are estimates, never too high. * marks a penalised address.");
  printSideBySide("ADDRESSES", traffic.busiestAddresses, traffic.refusedAddresses);
  printNetworks(traffic.busiestNetworks);
  printSideBySide("CONSUMERS", traffic.busiestConsumers, traffic.refusedConsumers);
  if (traffic.shadowTrips.length === 0) return;
  print("");
  printTable(
    ["TRIPPING IN SHADOW MODE", "CALLS", "LIMITER", "SCOPE"],
    traffic.shadowTrips.map((caller) => [...cells(caller), caller.limiter ?? "", caller.scope ?? "-"]),
  );
}

function printNetworks(networks: readonly Caller[]): void {
  if (networks.length === 0) return;
  print("");
  printTable(["BUSIEST NETWORKS", "CALLS"], networks.map(cells));
}

function printSideBySide(kind: string, busiest: readonly Caller[], refused: readonly Caller[]): void {
  const length = Math.max(busiest.length, refused.length);
  if (length === 0) return;
  print("");
  printTable(
    [`BUSIEST ${kind}`, "CALLS", `MOST REFUSED ${kind}`, "CALLS"],
    Array.from({ length }, (_, at) => [...cells(busiest[at]), ...cells(refused[at])]),
  );
}

function cells(caller: Caller | undefined): string[] {
  if (caller === undefined) return ["", ""];
  const { address, consumerId, consumerName, penalised, estimatedCalls } = caller;
  return [`${address ?? consumerName ?? consumerId ?? "-"}${penalised ? " *" : ""}`, `${estimatedCalls}`];
}
