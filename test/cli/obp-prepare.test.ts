import { expect, test } from "vitest";
import { SampleObp } from "../../src/demo/sample-obp/sample-obp.js";
import { runCli } from "../harness/limiter.js";
import { forThisTest } from "../harness/use-stack.js";

const SCOPE = "CanGetCurrentConsumer";

async function start() {
  const obp = await forThisTest(new SampleObp()).start();
  obp.generation = "v6";
  const { directory } = obp;
  const roles = ["CanGetConsumers", "CanGetEntitlementsForAnyUserAtAnyBank", "CanCreateScopeAtAnyBank"];
  const admin = directory.addUser("admin", roles);
  const login = {
    OBP_ADMIN_USERNAME: admin.name,
    OBP_ADMIN_PASSWORD: admin.password,
    OBP_ADMIN_CONSUMER_KEY: directory.addConsumer("portal").key,
  };
  directory.addConsumer("ready").scopes.push(SCOPE);
  directory.addConsumer("{Some(a/b)}_1", "Back Office").scopes.push("CanGetAnyUser");
  const prepare = (args = [], env = login) => runCli(["obp", "prepare", "--obp", obp.url, ...args], { env });
  const scopes = () => [...directory.consumers.values()].map(({ scopes }) => scopes);
  return { obp, admin, login, prepare, scopes };
}

test("obp prepare says what the prop would permit, and grants the Scope once to each Consumer", async () => {
  const { obp, admin, prepare, scopes } = await start();
  const dryRun = await prepare(["--dry-run"]);
  expect(dryRun.stdout).toMatch(/Back Office +CanGetAnyUser.*1 of 3. Dry run. It would be granted to 2/s);
  expect(scopes()).toEqual([[], [SCOPE], ["CanGetAnyUser"]]);

  const run = await prepare();
  expect(run).toMatchObject({ code: 0, stdout: expect.stringContaining("allow_entitlements_or_scopes=true") });
  expect(run.stdout + run.stderr).not.toContain(admin.password);

  obp.directory.addConsumer("later").createdAt = undefined;
  const token = obp.directory.addToken({ user: admin });
  await prepare(["later", "ready"], { OBP_ADMIN_AUTHORIZATION: `DirectLogin token=${token}` });
  expect(scopes()).toEqual([[SCOPE], [SCOPE], ["CanGetAnyUser", SCOPE], [SCOPE]]);
});

test("obp prepare names what it lacks, refuses the sync user, and leaves v7 alone", async () => {
  const { obp, admin, login, prepare, scopes } = await start();
  admin.roles.pop();
  expect(
    await Promise.all([prepare([], {}), prepare([], { ...login, LIMITER_OBP_SYNC_USERNAME: "admin" }), prepare()]),
  ).toMatchObject([
    { code: 2, stderr: expect.stringContaining("set OBP_ADMIN_USERNAME") },
    { code: 2, stderr: expect.stringContaining("the sync user must never") },
    {
      code: 1,
      stderr: expect.stringMatching(
        /OBP-20006; grant your OBP user the Role CanCreateScopeAtAnyBank. 0 of 2 were granted/,
      ),
    },
  ]);
  obp.generation = "v7";
  expect(await prepare()).toMatchObject({ code: 0, stdout: expect.stringContaining("needs no preparing") });
  expect(scopes()).toEqual([[], [SCOPE], ["CanGetAnyUser"]]);
});
