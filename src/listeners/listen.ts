import { once } from "node:events";
import { lstat, unlink } from "node:fs/promises";
import type { Server as HttpServer } from "node:http";
import { connect, type Server } from "node:net";
import { withDeadline } from "../base/deadline.js";
import { causeOf } from "../base/outage.js";
import { InputError } from "../base/problems.js";
import { addressText, type ListenAddress } from "../config/values.js";

/** Gives the address that was bound, which tells the port when 0 was asked for. `name` is the setting to blame. */
export async function listen(server: Server, address: ListenAddress, name: string): Promise<ListenAddress> {
  try {
    if ("path" in address) await removeDeadSocket(address.path);
    await once(server.listen({ ...address, backlog: 4096 }), "listening");
  } catch (error) {
    throw new InputError([{ where: name, message: `cannot listen on ${addressText(address)}: ${causeOf(error)}` }]);
  }
  const bound = server.address();
  return typeof bound === "object" && bound !== null ? { host: bound.address, port: bound.port } : address;
}

/** Gives the requests in flight a few seconds to finish. */
export async function closeWhenIdle(server: HttpServer): Promise<void> {
  server.close();
  await withDeadline<unknown>(once(server, "close"), 5000, () => server.closeAllConnections());
}

/** One left by a process that was killed would block the next start. */
async function removeDeadSocket(path: string): Promise<void> {
  if (!(await lstat(path).catch(() => undefined))?.isSocket()) return;
  const probe = connect(path);
  await once(probe, "connect").then(
    () => probe.destroy(),
    () => unlink(path),
  );
}
