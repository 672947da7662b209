import { afterAll, expect, test } from "vitest";
import { V7 } from "../../src/obp/generations.js";
import { statuses, times } from "../harness/http.js";
import { IdentityProvider, newKey } from "../harness/identity-provider.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const provider = new IdentityProvider();
afterAll(() => provider.stop());
const stack = useStack({
  replicas: 2,
  settings: { rate_limiting_per_day: 20 },
  prepare: ({ directory }) => provider.start(directory),
});

const callAs = async (consumer, ...token) =>
  stack.call(BANKS, { headers: await provider.headersFor(consumer, ...token), from: newAddress() });

async function lookUpsFor(work) {
  const before = stack.lookUps().length;
  await work();
  return stack.lookUps().length - before;
}

test("a client's tokens cost the fleet one look-up, and share its quota", async () => {
  const consumer = stack.consumer();
  const answers = await times(22, () => callAs(consumer));
  expect(stack.lookUps("Bearer")).toHaveLength(1);
  expect(statuses(answers)).toEqual([...Array(20).fill(200), 429, 429]);
});

test("a token that is forged, expired or of another issuer is left to OBP, and spends nothing", async () => {
  const consumer = stack.consumer();
  await callAs(consumer);
  const { kid } = provider.keys[0];
  const anonymous = { status: 401, limit: 1000 };
  expect(await callAs(consumer, {}, { ...newKey(), kid })).toMatchObject(anonymous);
  expect(await callAs(consumer, { exp: 1 })).toMatchObject(anonymous);
  const [, claims] = (await provider.headersFor(consumer)).Authorization.split(".");
  const unsigned = `Bearer ${Buffer.from('{"alg":"none"}').toString("base64url")}.${claims}.x`;
  expect(await stack.call(BANKS, { headers: { Authorization: unsigned } })).toMatchObject(anonymous);
  expect((await stack.counters(`consumer:${consumer.id}`)).day).toBe(1);
  expect(await lookUpsFor(() => callAs(consumer, { iss: "https://other.example" }))).toBe(1);
});

test("a token beside another credential is looked up with it", async () => {
  const consumer = stack.consumer();
  await callAs(consumer);
  const headers = { ...(await provider.headersFor(consumer)), DirectLogin: "token=other" };
  expect(await lookUpsFor(() => stack.call(BANKS, { headers }))).toBe(1);
});

test("one token that OBP rejects does not make its client's others anonymous", async () => {
  const consumer = stack.consumer();
  stack.intercept = ({ url }) =>
    url === V7.identityPath ? [401, { message: "OBP-20013: The account is locked." }] : undefined;
  expect((await callAs(consumer)).limit).toBe(1000);
  stack.intercept = undefined;
  expect((await callAs(consumer)).limit).toBe(20);
});

test("a new key is fetched once tokens name it, and unknown keys cannot flood the provider", async () => {
  const consumer = stack.consumer();
  await callAs(consumer);
  provider.rotate();
  expect(await callAs(consumer)).toMatchObject({ status: 200, remaining: 18 });
  await expect.poll(() => lookUpsFor(() => times(4, () => callAs(consumer))), { interval: 250 }).toBe(0);

  const { fetches } = provider;
  const stranger = newKey();
  await times(100, (at) => callAs(consumer, {}, { ...stranger, kid: `${at}` }));
  expect(provider.fetches - fetches).toBeLessThan(20);
});
