// The Redis side of the counting primitive, and the bytes that go to and from it.
import type { Quota, Tally, Usage } from "../../policy/counting.js";
import { PERIODS } from "../../policy/periods.js";

/** The calls for one subject in one batch. */
export interface Demand {
  readonly quota: Quota;
  readonly calls: number;
}

const NOT_COUNTED = -2;
const DOUBLE_BYTES = 8;
const UINT_BYTES = 6;
const DEMAND_BYTES = (PERIODS.length + 2) * DOUBLE_BYTES;
/** A subject's stored value: for each period its count and the time that its window ends. A stored format. */
const STATE_BYTES = PERIODS.length * 2 * UINT_BYTES;

/** Writes `code` out once for each period. In Lua, locals cost Redis far less than tables do. */
function perPeriod(
  code: (names: Record<"limit" | "count" | "ends", string>, ms: number) => string,
  between = "",
): string {
  return PERIODS.map(({ name, ms }) =>
    code({ limit: `${name}Limit`, count: `${name}Count`, ends: `${name}Ends` }, ms),
  ).join(between);
}

const LIMITS = perPeriod(({ limit }) => limit, ", ");
const WINDOWS = perPeriod(({ count, ends }) => `${count}, ${ends}`, ", ");

const FIND_ROOM = perPeriod(
  ({ limit, count, ends }) => `
  if ${ends} <= now then ${count} = 0 end
  if ${limit} >= 0 and ${limit} - ${count} < admitted then admitted = ${limit} - ${count} end`,
);

const COUNT = perPeriod(
  ({ limit, count, ends }, ms) => `
    if ${limit} ~= ${NOT_COUNTED} then
      if ${ends} <= now then ${ends} = now + ${ms} end
      ${count} = ${count} + counted
    end
    if ${ends} > expiry then expiry = ${ends} end`,
);

/**
 * KEYS: one per subject. ARGV[1]: per subject, six limits, the number of calls, and 1 if refused calls count too.
 * Returns Redis's time and then, per subject, how many calls were admitted and its state after all of them.
 */
export const TAKE_SCRIPT = `
local STATE = '<${"I6I6".repeat(PERIODS.length)}'
local EMPTY = string.rep('\\0', ${STATE_BYTES})
local call, pack, decode, keys, demands = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = call('MGET', unpack(KEYS))
local reply = {pack('<I6', now)}

for k = 1, #keys do
  local ${LIMITS}, calls, countsRefused = decode('<dddddddd', demands, 1 + (k - 1) * ${DEMAND_BYTES})
  local state = stored[k]
  if not state or #state ~= ${STATE_BYTES} then state = EMPTY end
  local ${WINDOWS} = decode(STATE, state)

  local admitted = calls
  ${FIND_ROOM}
  if admitted < 0 then admitted = 0 end

  local counted = countsRefused == 1 and calls or admitted
  if counted > 0 then
    local expiry = 0
    ${COUNT}
    state = pack(STATE, ${WINDOWS})
    call('SET', keys[k], state, 'PXAT', expiry)
  end
  reply[2 * k] = pack('<I6', admitted)
  reply[2 * k + 1] = state
end
return table.concat(reply)
`;

export function packDemands(demands: readonly Demand[]): Buffer {
  const packed = new Float64Array(demands.length * (DEMAND_BYTES / DOUBLE_BYTES)).fill(NOT_COUNTED);
  let at = 0;
  for (const { quota, calls } of demands) {
    for (const { period, limit } of quota.windows) packed[at + period.index] = limit;
    at += PERIODS.length;
    packed[at++] = calls;
    packed[at++] = quota.counts === "attempts" ? 1 : 0;
  }
  return Buffer.from(packed.buffer);
}

/** What became of call number `nth`, counted from 1, among those of the demand at `position` in the batch. */
export function readTally(reply: Buffer, position: number, { quota, calls }: Demand, nth: number): Tally {
  const now = reply.readUIntLE(0, UINT_BYTES);
  const at = UINT_BYTES + position * (UINT_BYTES + STATE_BYTES);
  const admitted = reply.readUIntLE(at, UINT_BYTES);
  const countedAfter = Math.max(0, (quota.counts === "attempts" ? calls : admitted) - nth);
  const usages = quota.windows.map((window): Usage => {
    const slot = at + UINT_BYTES + window.period.index * 2 * UINT_BYTES;
    const resetMs = Math.max(0, reply.readUIntLE(slot + UINT_BYTES, UINT_BYTES) - now);
    return { window, count: resetMs === 0 ? 0 : reply.readUIntLE(slot, UINT_BYTES) - countedAfter, resetMs };
  });
  return { admitted: nth <= admitted, usages };
}
