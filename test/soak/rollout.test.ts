import { expect, test } from "vitest";
import { ROOT } from "../harness/limiter.js";
import { failures, Load, PLENTY } from "../harness/load.js";
import { Child, waitFor } from "../harness/processes.js";
import { findNode24 } from "../harness/programs.js";
import { relayTo } from "../harness/relay.js";
import { BANKS } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

const settings = { rate_limiting_per_month: PLENTY };

async function expectExact(stack, load, consumer) {
  const answers = await load.stop();
  expect(failures(answers)).toEqual([]);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  expect(new Set(answers.map(({ remaining }) => remaining)).size).toBe(answers.length);
  expect((await stack.counters(`consumer:${consumer.id}`)).month).toBe(answers.length);
}

test("on the image's Node, replacing every replica in turn fails no request, skips no Check and loses no count", async () => {
  const stack = await startStack({
    node: await findNode24(),
    replicas: 3,
    settings: { ...settings, "shutdown.drain_seconds": 2 },
  });
  const consumer = stack.consumer();
  const load = new Load([consumer]);
  for (const old of [...stack.limiters]) {
    await load.next();
    const exited = old.stop("SIGTERM");
    await expect.poll(() => old.probe("/readyz")).toEqual({ status: 503, text: "shutting down\n" });
    expect(await exited).toBe(0);
    await stack.replaceLimiter(old);
    await stack.healthyReplicas(3);
  }
  await expectExact(stack, load, consumer);
  expect(stack.lookUps(consumer.token)).toHaveLength(1);
});

test("behind a balancer of connections, a new replica gets traffic within one connection age", async () => {
  const ports = [];
  const balancerPort = await relayTo(() => ports.at(-1));
  const stack = await startStack({
    settings: { ...settings, "grpc.max_connection_age_seconds": 1 },
    editEnvoy(config, { limiter }) {
      const { socket_address } =
        config.static_resources.clusters[0].load_assignment.endpoints[0].lb_endpoints[0].endpoint.address;
      ports.push(limiter.addresses.grpc.port);
      socket_address.port_value = balancerPort;
    },
  });
  const consumer = stack.consumer();
  const load = new Load([consumer]);
  const added = await stack.addLimiter();
  await added.ready();
  ports.push(added.addresses.grpc.port);
  await expect.poll(() => added.metric("allowed_total")).toBeGreaterThan(0);
  await waitFor("more GOAWAYs", async () => (await stack.envoy.stat("cluster.limiter.upstream_cx_close_notify")) >= 4);
  await expectExact(stack, load, consumer);
});

test("a slow POST survives the draining of its Envoy, which serves newcomers meanwhile", async () => {
  const stack = await startStack();
  let finishPayment;
  stack.intercept = ({ method }) =>
    method === "POST" ? new Promise((resolve) => (finishPayment = resolve)) : undefined;
  const payment = stack.call("/obp/v6.0.0/payments", { method: "POST", body: {} });
  await waitFor("the payment to reach OBP", () => finishPayment);

  // As the kubelet does: the hook, and then SIGTERM.
  const env = { PATH: process.env.PATH, ADMIN_PORT: stack.envoy.admin.split(":")[1], BALANCER_SECONDS: "0" };
  const hook = new Child("bash", [`${ROOT}envoy/drain.sh`], { env });
  const stopped = hook.exited.then(() => stack.envoy.stop());
  await waitFor("Envoy to ask clients to leave", async () => {
    const { status, headers } = await stack.call(BANKS, { headers: { Connection: "keep-alive" } });
    expect(status).toBe(200);
    return headers.connection === "close";
  });
  const polls = () => stack.envoy.stat("http.admin.downstream_cx_total");
  const before = await polls();
  await expect.poll(polls, { interval: 500 }).toBeGreaterThan(before + 4);
  expect(hook.hasExited).toBeUndefined();

  finishPayment([201, { paid: true }]);
  expect(await payment).toMatchObject({ status: 201, json: { paid: true } });
  await stopped;
  expect(await hook.finished()).toMatchObject({ code: 0, stderr: "" });
});
