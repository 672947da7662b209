import { expect, test } from "vitest";
import { SampleObp } from "../../src/demo/sample-obp/sample-obp.js";
import { forEachGently } from "../../src/obp/each-consumer.js";
import { CertificateHolders } from "../../src/obp/identities/certificate-holders.js";
import { joined, linesOf } from "../../src/obp/obp-client.js";
import { SyncSession } from "../../src/obp/sync-session.js";

const CURRENT_USER = "/obp/v4.0.0/users/current";

/** A session with the sample OBP, with no socket between them. */
function inMemory(generation) {
  const sample = new SampleObp();
  sample.generation = generation;
  const { directory } = sample;
  const obp = {
    logins: 0,
    intercept: undefined,
    apiPath: (path) => path,
    send: async (request) => joined(await obp.sendForChunks(request)),
    async sendForChunks({ method, path, headers, onChunk }) {
      if (path === "/my/logins/direct") obp.logins++;
      const request = { method, url: path, headers: linesOf(headers), body: "", clientAddress: "" };
      const [status, json] = obp.intercept?.(request) ?? sample.answer(request);
      const chunk = Buffer.from(JSON.stringify(json));
      await onChunk?.(chunk);
      return { status, headers: [], chunks: [chunk] };
    },
  };
  const { name, password } = directory.addUser("sync", ["CanGetConsumers"]);
  const credential = { kind: "direct_login", username: name, password, consumerKey: directory.addConsumer("sync").key };
  return { directory, obp, session: new SyncSession(credential, obp, Date.now) };
}

test.each(["v6", "v7"])("on %s, concurrent calls share one login, and one more when it expires", async (generation) => {
  const { directory, obp, session } = inMemory(generation);
  const twenty = async () => {
    const answers = await Promise.all(Array.from({ length: 20 }, () => session.get(CURRENT_USER)));
    return { statuses: [...new Set(answers.map(({ status }) => status))], logins: obp.logins };
  };
  expect(await twenty()).toEqual({ statuses: [200], logins: 1 });
  directory.tokens.clear();
  expect(await twenty()).toEqual({ statuses: [200], logins: 2 });
});

test("a 400 that is not about the token causes no login", async () => {
  const { obp, session } = inMemory("v6");
  expect((await session.get("/obp/v5.1.0/management/consumers?limit=0")).status).toBe(400);
  expect(obp.logins).toBe(1);
});

test("a token outlives a failure of OBP in which logins fail too", async () => {
  const { obp, session } = inMemory("v7");
  await session.open();
  obp.intercept = () => [401, { message: "OBP-20001: User not logged in." }];
  await expect(session.get(CURRENT_USER)).rejects.toThrow("gave no token");
  await expect(session.get(CURRENT_USER)).rejects.toThrow("gave no token");
  obp.intercept = undefined;
  expect((await session.get(CURRENT_USER)).status).toBe(200);
  expect(obp.logins).toBe(2);
});

test("an application's own token is advised a Scope, and a user a Role", () => {
  expect(new SyncSession({ kind: "oauth2" }).howToGrant("A")).toBe("grant the sync Consumer the Scope A");
  expect(new SyncSession({ kind: "direct_login" }).howToGrant("A", "B")).toBe("grant the sync user the Roles A and B");
});

test("work on Consumers goes two at a time, and stops at the first failure", async () => {
  const started = [];
  let [running, most] = [0, 0];
  const work = async (item) => {
    started.push(item);
    most = Math.max(most, ++running);
    await Promise.resolve();
    running--;
    if (item === 4) throw new Error("refused");
  };
  await expect(forEachGently([...Array(100).keys()], work)).rejects.toThrow("refused");
  expect({ most, running, started }).toEqual({ most: 2, running: 0, started: [0, 1, 2, 3, 4, 5] });
});

test("a certificate's holder is found in the list of Consumers, which is read once a minute at most", async () => {
  const { directory, obp, session } = inMemory("v6");
  const pem = (content) => `-----BEGIN CERTIFICATE-----${content}-----END CERTIFICATE-----`;
  for (const id of ["holder", "copier"]) directory.addConsumer(id).certificates.push(pem("AAAA"));
  let [now, lists] = [0, 0];
  obp.intercept = ({ url }) => {
    if (url.endsWith("offset=0")) lists++;
  };
  const holders = new CertificateHolders(session, () => now);
  const idOf = async (...headers) => (await holders.of(headers))?.consumerId;

  expect(await idOf("TPP-Signature-Certificate", pem("AAAA"))).toBe("holder");
  expect(await idOf("PSD2-CERT", pem(" AA AA "), "TPP-Signature-Certificate", "other")).toBe("holder");
  expect(await idOf("DirectLogin", "token=t", "PSD2-CERT", pem("AAAA"))).toBeUndefined();
  directory.addConsumer("new").certificates.push(pem("BBBB"));
  expect([await idOf("PSD2-CERT", pem("BBBB")), await idOf("PSD2-CERT", ""), lists]).toEqual([undefined, undefined, 1]);
  now += 60_000;
  await expect.poll(() => idOf("PSD2-CERT", pem("BBBB"))).toBe("new");
  expect(lists).toBe(2);
});
