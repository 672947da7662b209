import { once } from "node:events";
import { connect, createServer } from "node:http2";
import { expect, test } from "vitest";
import { streamTableRenewer } from "../../src/listeners/check/stream-table.js";
import { atOnce } from "../harness/http.js";

test("this Node's table of streams can be renewed, and streams that are open meanwhile still end", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = connect(`http://127.0.0.1:${server.address().port}`);
  const [session] = await once(server, "session");
  const renew = streamTableRenewer(session);
  expect(renew).toBeTypeOf("function");
  session.on("stream", renew).on("stream", (stream) => stream.end("answer"));
  expect(new Set(await atOnce(1000, async () => `${await client.request().toArray()}`))).toEqual(new Set(["answer"]));
  // It closes only once its table is empty.
  await Promise.all([once(session, "close"), session.close(), once(server, "close"), server.close()]);
});
