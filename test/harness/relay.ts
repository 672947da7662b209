import { once } from "node:events";
import { connect, createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { onTestFinished } from "vitest";

/** For the current test, passes each connection on to the port that `target` then gives. Gives its own port. */
export async function relayTo(target, certificate) {
  const server = (certificate ? createTlsServer : createServer)({ noDelay: true, ...certificate }, (client) => {
    const onward = connect({ port: target(), host: "127.0.0.1", noDelay: true });
    client
      .on("error", () => onward.destroy())
      .pipe(onward)
      .on("error", () => client.destroy())
      .pipe(client);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address().port;
}
