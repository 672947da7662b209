import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Backlog } from "../../src/listeners/check/backlog.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["performance", "setInterval", "setTimeout"] }));
afterEach(() => void vi.useRealTimers());

function connection() {
  const handle = { readStop: vi.fn(), readStart: vi.fn() };
  const pings = [];
  const session = {
    socket: { _handle: handle, destroySoon: vi.fn() },
    ping: (done) => pings.push(done),
    once: vi.fn(),
  };
  const backlog = new Backlog(session, performance.now());
  const start = vi.fn();
  const receive = (count) => {
    for (let at = 0; at < count; at++) backlog.admit(start);
  };
  const answerPings = () => {
    for (const done of pings.splice(0)) done(null);
  };
  return { backlog, session, handle, start, receive, answerPings };
}

test("Checks start at once for as long as pings are answered", () => {
  const { start, receive, answerPings } = connection();
  for (let second = 1; second <= 5; second++) {
    vi.advanceTimersByTime(1000);
    answerPings();
    receive(100);
    expect(start).toHaveBeenCalledTimes(100 * second);
  }
});

test("a few Checks of unknown age wait for a recent ping's answer", () => {
  const { start, receive, answerPings, session } = connection();
  vi.advanceTimersByTime(1600);
  receive(10);
  expect(start).not.toHaveBeenCalled();
  answerPings();
  expect(start).toHaveBeenCalledTimes(10);
  expect(session.socket.destroySoon).not.toHaveBeenCalled();
});

test("many are dropped with their connection, and none of them starts", () => {
  const { start, receive, answerPings, session } = connection();
  vi.advanceTimersByTime(1600);
  receive(500);
  answerPings();
  vi.advanceTimersByTime(100);
  expect(session.socket.destroySoon).toHaveBeenCalledOnce();
  expect(start).not.toHaveBeenCalled();
});

test("a burst pauses the socket until all of it has started", async () => {
  const { backlog, handle, start, receive } = connection();
  for (let at = 0; at < 64; at++) backlog.onOpened();
  start.mockImplementation(() => vi.advanceTimersByTime(1));
  receive(100);
  expect(handle.readStop).toHaveBeenCalledOnce();
  expect(start.mock.calls.length).toBeLessThan(30);
  while (handle.readStart.mock.calls.length === 0) await nextTurn();
  expect(start).toHaveBeenCalledTimes(100);
});
