import { randomUUID } from "node:crypto";
import { parseJson, stringField } from "../../base/json.js";
import { limitsFrom } from "../../policy/periods.js";
import type { Directory } from "./directory.js";
import { type Context, type Endpoint, guarded, ObpError, type Reply, requireRole } from "./exchange.js";
import { namedConsumer } from "./record-endpoints.js";

interface Subscription {
  readonly api_product_subscription_id: string;
  readonly consumer_id: string;
  readonly bank_id: string;
  readonly api_product_code: string;
  status: string;
  rate_limiting_id?: string | undefined;
}

const NEXT = new Map([
  ["requested", ["active", "cancelled"]],
  ["active", ["past_due", "suspended", "cancelled"]],
  ["past_due", ["active", "suspended", "cancelled"]],
  ["suspended", ["active", "cancelled"]],
  ["cancelled", []],
]);

/** A subscription owns at most one record, which OBP writes as its status changes. */
export function subscriptionEndpoints(directory: Directory): Endpoint[] {
  const subscriptions = new Map<string, Subscription>();

  const enter = (subscription: Subscription, status: string): Subscription => {
    subscription.status = status;
    if (status === "requested" || status === "past_due") return subscription;
    const { records, products } = directory;
    const oldId = subscription.rate_limiting_id ?? "";
    const keptId = records.delete(oldId) ? oldId : undefined;
    const limits =
      status === "suspended" ? limitsFrom(() => 0) : (products.get(subscription.api_product_code)?.limits ?? {});
    subscription.rate_limiting_id = undefined;
    if (status === "cancelled" || Object.keys(limits).length === 0) return subscription;
    const record = directory.addRecord(subscription.consumer_id, limits, keptId);
    record.bank_id = subscription.bank_id;
    subscription.rate_limiting_id = record.rate_limiting_id;
    return subscription;
  };

  const named = ({ named: { subscription = "" } }: Context): Subscription => {
    const found = subscriptions.get(subscription);
    if (found === undefined) throw new ObpError(404, "OBP-30560: API Product Subscription not found.");
    return found;
  };

  const changeStatus = (context: Context, mayEnter: (status: string) => boolean): Reply => {
    const subscription = named(context);
    const status = stringField(parseJson(context.request.body), "status") ?? "";
    if (!NEXT.has(status)) throw new ObpError(400, "OBP-30562: Invalid API Product Subscription status.");
    if (!mayEnter(status) || !NEXT.get(subscription.status)?.includes(status)) {
      throw new ObpError(400, "OBP-30563: Invalid API Product Subscription status transition.");
    }
    return [200, enter(subscription, status)];
  };

  return [
    guarded(7, "POST banks/{bank}/api-products/{product}/subscriptions", undefined, ({ request, caller, named }) => {
      const { bank: bank_id = "", product: api_product_code = "" } = named;
      const consumer = namedConsumer(directory, stringField(parseJson(request.body), "consumer_id"));
      if (caller.consumer !== consumer) requireRole(caller, "CanCreateApiProductSubscriptionAtOneBank");
      const product = directory.products.get(api_product_code);
      if (product === undefined) throw new ObpError(404, "OBP-30500: API Product not found.");
      const isLive = (other: Subscription): boolean =>
        other.consumer_id === consumer.id &&
        other.api_product_code === api_product_code &&
        other.status !== "cancelled";
      if ([...subscriptions.values()].some(isLive))
        throw new ObpError(409, "OBP-30561: The Consumer is subscribed already.");
      const subscription = {
        api_product_subscription_id: randomUUID(),
        consumer_id: consumer.id,
        bank_id,
        api_product_code,
        status: "",
      };
      subscriptions.set(subscription.api_product_subscription_id, subscription);
      return [201, enter(subscription, product.billedByHand ? "requested" : "active")];
    }),
    guarded(
      7,
      "PUT management/api-product-subscriptions/{subscription}/status",
      "CanUpdateApiProductSubscriptionStatusAtOneBank",
      (context) => changeStatus(context, () => true),
    ),
    guarded(7, "PUT my/api-product-subscriptions/{subscription}/status", undefined, (context) => {
      if (named(context).consumer_id !== context.caller.consumer?.id)
        throw new ObpError(403, "OBP-30643: Consumer not found.");
      return changeStatus(context, (status) => status === "cancelled");
    }),
    guarded(
      7,
      "DELETE management/api-product-subscriptions/{subscription}",
      "CanDeleteApiProductSubscriptionAtOneBank",
      (context) => {
        subscriptions.delete(enter(named(context), "cancelled").api_product_subscription_id);
        return [204];
      },
    ),
  ];
}
