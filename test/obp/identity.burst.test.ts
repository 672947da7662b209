import { expect, test } from "vitest";
import { V7 } from "../../src/obp/generations.js";
import { atOnce, statuses, tally } from "../harness/http.js";
import { BANKS } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

test("a suspended Consumer cannot pass as unknown by jamming the look-ups with respellings", async () => {
  let suspended = {};
  const stack = await startStack({
    async prepare(stack) {
      suspended = await stack.consumerWith({ second: 0 });
    },
  });
  // OBP answers as many as one address can have in flight, and then no more, as if the rest were stuck behind them.
  const held = [];
  stack.intercept = (request) => {
    if (request.url !== V7.identityPath) return undefined;
    const answered = new Promise((release) => held.push(release));
    if (held.length === 192) for (const release of held) setTimeout(release, 300);
    return answered;
  };
  const answers = await atOnce(700, (at) =>
    stack.call(BANKS, { headers: { DirectLogin: `n=${at},token=${suspended.token}` } }),
  );
  expect(tally(statuses(answers))).toEqual({ 429: 700 });
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});
