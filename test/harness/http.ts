import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";

/**
 * One request, sent exactly as given. `headers` is an object, or a list of pairs when a name repeats. `from` is the
 * client's address: any of 127.0.0.0/8.
 */
export function send(port, path, { method = "GET", headers = {}, body, from, tls, agent = false } = {}) {
  const pairs = Array.isArray(headers) ? headers : Object.entries(headers);
  const payload = body === undefined || typeof body === "string" ? body : JSON.stringify(body);
  const length = payload === undefined ? [] : ["Content-Length", `${Buffer.byteLength(payload)}`];
  const options = { host: "127.0.0.1", port, path, method, localAddress: from, agent, ...tls };
  return new Promise((resolve, reject) => {
    const request = (tls ? https : http).request({
      ...options,
      headers: ["Host", "bank.example", ...length, ...pairs.flat()],
    });
    request.on("error", reject).on("response", (response) => answerOf(response).then(resolve, reject));
    request.end(payload === undefined ? undefined : Buffer.from(payload));
  });
}

async function answerOf(response) {
  const { statusCode: status, headers, rawHeaders } = response;
  const body = await text(response);
  const json = headers["content-type"]?.includes("json") && body !== "" ? JSON.parse(body) : undefined;
  const [limit, remaining, reset] = ["limit", "remaining", "reset"].map((name) => {
    const value = headers[`x-rate-limit-${name}`];
    return value === undefined ? undefined : Number(value);
  });
  return { status, headers, rawHeaders, body, json, message: json?.message, limit, remaining, reset };
}

/** One after another. */
export async function times(count, call) {
  const answers = [];
  for (let index = 0; index < count; index++) answers.push(await call(index));
  return answers;
}

export const atOnce = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)));

export const statuses = (answers) => answers.map(({ status }) => status);

export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}
