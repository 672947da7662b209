import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { ADMIN_ROLES } from "../../src/demo/sample-obp/showcase.js";
import { times } from "../harness/http.js";
import { newAddress } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const stack = useStack();

test("Envoy and the limiter serve an administrator while a stranger leaves 1,100 uploads unfinished", async () => {
  const answers = [];
  const localAddress = newAddress();
  const upload = `POST /obp/v7.0.0/management/ip-penalties HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{`;
  await times(1100, async () => {
    const socket = connect({ host: "127.0.0.1", port: stack.envoy.port, localAddress }).on("error", () => {});
    onTestFinished(() => void socket.destroy());
    await once(socket, "connect");
    socket.once("data", (answer) => answers.push(`${answer}`)).write(upload);
  });
  await expect.poll(() => answers.length).toBeGreaterThan(800);
  expect(answers[0]).toMatch(/^HTTP.1.1 429 .*^Correlation-Id: /ms);
  const penalty = { ip_address: "192.0.2.1", per_minute_limit: 0, duration_minutes: 5, reason: "scanning" };
  expect((await stack.userWith(ADMIN_ROLES)("POST v7.0.0/management/ip-penalties", penalty)).status).toBe(201);
  expect(stack.events("management_failed")).toEqual([]);
});
