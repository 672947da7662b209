import { EventEmitter } from "node:events";
import { expect, test } from "vitest";
import { Admission } from "../../src/listeners/obp-endpoints/admission.js";

/** A call whose body is still to come. `outcome` becomes its refusal's status, or what `handle` gives. */
function begin(admission, address, { headers = {}, handle = async (body) => `${body}` } = {}) {
  const request = Object.assign(new EventEmitter(), { headers, rawHeaders: [] });
  const outcome = admission.run(request, address, handle).catch(({ status }) => status);
  const finish = (...chunks) => {
    for (const chunk of chunks) request.emit("data", Buffer.from(chunk));
    request.emit("end");
    return outcome;
  };
  return { request, outcome, finish };
}

test("a body over 64 KB is refused, whether or not its length was declared", async () => {
  const admission = new Admission();
  expect(await begin(admission, "a", { headers: { "content-length": "65537" } }).outcome).toBe(413);
  expect(await begin(admission, "a").finish("x".repeat(65_536), "x")).toBe(413);
  expect(await begin(admission, "a").finish("x".repeat(65_535), "x")).toHaveLength(65_536);
});

test("an address that has used its share is refused alone, until one of its calls ends", async () => {
  const admission = new Admission();
  const calls = Array.from({ length: 256 }, () => begin(admission, "a"));
  expect(await begin(admission, "a").outcome).toBe(429);
  expect(await begin(admission, "b").finish("{}")).toBe("{}");
  calls[0].request.emit("error", new Error("aborted"));
  expect(await begin(admission, "a").finish()).toBe("");
});

test("when many addresses fill the total, the oldest unfinished upload makes room", async () => {
  const admission = new Admission();
  const calls = Array.from({ length: 2048 }, (_, at) => begin(admission, `${at}`));
  expect(await begin(admission, "admin").finish("{}")).toBe("{}");
  expect(await calls[0].outcome).toBe(408);
  expect(await calls.at(-1).finish("late")).toBe("late");
});

test("calls that wait for OBP count towards the total too", async () => {
  const admission = new Admission();
  for (let at = 0; at < 2048; at++) void begin(admission, `${at}`, { handle: () => new Promise(() => {}) }).finish();
  expect(await begin(admission, "another").outcome).toBe(503);
});
