// Two ways to send call number n, and the pacing of the calls. Each call resolves to allowed, refused or errors.
import { connect } from "node:http2";
import { Pool } from "undici";
import { frame, unframe } from "../src/base/grpc-frame.js";
import { streamTableRenewer } from "../src/listeners/check/stream-table.js";

/** Straight to the contender, on two connections. */
export function directSender({ port, path, requests, messages, isAllowed }) {
  const frames = messages(requests).map(frame);
  const sessions = [0, 1].map(() =>
    connect(`http://127.0.0.1:${port}`, { maxSessionMemory: 1000 }).on("error", () => {}),
  );
  // Or the load's own collections would set the pace.
  const renewers = sessions.map(streamTableRenewer);
  const headers = { ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" };
  const send = (n) =>
    new Promise((resolve) => {
      const chunks = [];
      renewers[n % 2]();
      const stream = sessions[n % 2].request(headers);
      stream.on("data", (chunk) => chunks.push(chunk)).on("error", () => resolve("errors"));
      stream.on("end", () => {
        const answer = unframe(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
        resolve(answer === undefined ? "errors" : isAllowed(answer) ? "allowed" : "refused");
      });
      stream.end(frames[n % frames.length]);
    });
  return { send, close: () => sessions.map((session) => session.destroy()) };
}

/** HTTP/1.1 through Envoy, a connection for each call in flight. Past 128 they queue, and the wait counts as latency. */
export function envoySender(port, { requests }) {
  const pool = new Pool(`http://127.0.0.1:${port}`, { localAddress: "127.0.0.2", connections: 128 });
  const send = (n) =>
    new Promise((resolve) => {
      let outcome = "errors";
      pool.dispatch(requests[n % requests.length], {
        onRequestStart() {},
        onResponseStart(_, status) {
          outcome = { 200: "allowed", 429: "refused" }[status] ?? "errors";
        },
        onResponseEnd: () => resolve(outcome),
        onResponseError: () => resolve("errors"),
      });
    });
  return { send, close: () => pool.destroy() };
}

class Results {
  allowed = 0;
  refused = 0;
  errors = 0;
  latencies = [];
  startedAt = performance.now();

  async time(call) {
    const sentAt = performance.now();
    const outcome = await call();
    this[outcome]++;
    this.latencies.push(performance.now() - sentAt);
  }

  get seconds() {
    return (performance.now() - this.startedAt) / 1000;
  }

  summary() {
    const { allowed, refused, errors, seconds } = this;
    const sorted = Float64Array.from(this.latencies).sort();
    const at = (share) => sorted[Math.floor(sorted.length * share)];
    return { allowed, refused, errors, calls: sorted.length, seconds, p50: at(0.5), p99: at(0.99) };
  }
}

/** Each caller sends its next call when the last is answered, for `seconds` and until `calls` have been sent. */
export async function withCallers(next, callers, { seconds = 0, calls = 0 }) {
  const results = new Results();
  let sent = 0;
  const caller = async () => {
    while (sent++ < calls || results.seconds < seconds) await results.time(next);
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return results.summary();
}
