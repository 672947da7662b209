// The Redis side of the counting primitive, and the bytes that go to and from it.

import type { Calendar } from "../../policy/calendar.js";
import { CALENDAR_PERIODS } from "../../policy/calendar.js";
import type { Quota, Tally, Usage } from "../../policy/counting.js";
import type { Period } from "../../policy/periods.js";
import { HOUR, PERIODS } from "../../policy/periods.js";

/** Calls of one cost for one subject, in one batch. */
export interface Demand {
  /** The subject's place among the script's keys, from 1. */
  readonly key: number;
  readonly quota: Quota;
  readonly calls: number;
  readonly cost: number;
  readonly link: Link;
}

/** A group's demand comes straight after its quota's, and is linked to it. */
export const LINK = { none: 0, needsRoomInNext: 1, followsPrevious: 2 } as const;
export type Link = (typeof LINK)[keyof typeof LINK];

const NOT_COUNTED = -2;
const DOUBLE_BYTES = 8;
const UINT_BYTES = 6;
const DEMAND_DOUBLES = PERIODS.length + 6;
const DEMAND_BYTES = DEMAND_DOUBLES * DOUBLE_BYTES;
/** A subject's stored value: for each period its count and the time that its window ends. A stored format. */
const STATE_BYTES = PERIODS.length * 2 * UINT_BYTES;

type Names = Record<"limit" | "count" | "ends" | "boundary", string>;

/** Writes `code` out once for each period. In Lua, locals cost Redis far less than tables do. */
function perPeriod(code: (names: Names, period: Period) => string, between = "", periods = PERIODS): string {
  const namesOf = ({ name }: Period): Names => ({
    limit: `${name}Limit`,
    count: `${name}Count`,
    ends: `${name}Ends`,
    boundary: `${name}Boundary`,
  });
  return periods.map((period) => code(namesOf(period), period)).join(between);
}

const WINDOWS = perPeriod(({ count, ends }) => `${count}, ${ends}`, ", ");

const READ_DEMAND = `
  local ${perPeriod(({ limit }) => limit, ", ")}, k, calls, cost, countsRefused, onCalendar, link =
    decode('<${"d".repeat(DEMAND_DOUBLES)}', demands, at)
  local state = stored[k]
  if not state or #state ~= ${STATE_BYTES} then state = EMPTY end
  local ${WINDOWS} = decode(STATE, state)
  local room = calls * cost`;

const FIND_ROOM = perPeriod(
  ({ limit, count, ends }) => `
  if ${ends} <= now then ${count} = 0 end
  if ${limit} >= 0 and ${limit} - ${count} < room then room = ${limit} - ${count} end`,
);

const FIND_BOUNDARIES = perPeriod(
  ({ boundary }, { index, ms }) => `
local ${boundary} = ARGV[2] and boundaryAfterNow(${index - HOUR.index}, ${ms})`,
  "",
  CALENDAR_PERIODS,
);

/** A rolling window keeps its count when the calendar takes over. */
const END_ON_CALENDAR = perPeriod(
  ({ limit, ends, boundary }) => `
    if ${limit} ~= ${NOT_COUNTED} and (${ends} > ${boundary} or (${ends} <= now and counted > 0)) then
      ${ends}, changed = ${boundary}, true
    end`,
  "",
  CALENDAR_PERIODS,
);

const COUNT = perPeriod(
  ({ limit, count, ends }, { ms }) => `
    if ${limit} ~= ${NOT_COUNTED} and counted > 0 then
      if ${ends} <= now then ${ends} = now + ${ms} end
      ${count} = ${count} + counted
    end
    if ${ends} > expiry then expiry = ${ends} end`,
);

/**
 * KEYS: one per subject. ARGV[1]: the demands, taken in order. ARGV[2], if any is on a calendar: its boundaries.
 * Returns Redis's time and then, per demand, how many calls were admitted and the subject's state after them.
 */
export const TAKE_SCRIPT = `
local STATE = '<${"I6I6".repeat(PERIODS.length)}'
local EMPTY = string.rep('\\0', ${STATE_BYTES})
local call, pack, decode, keys, demands = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = call('MGET', unpack(KEYS))
local reply, length, admitted = {pack('<I6', now)}, 1, 0

local function boundaryAfterNow(place, ms)
  local a, b, c = decode('<ddd', ARGV[2], 1 + place * ${3 * DOUBLE_BYTES})
  return (a > now and a) or (b > now and b) or (c > now and c) or now + ms
end
${FIND_BOUNDARIES}

local function roomIn(at)
  ${READ_DEMAND}
  ${FIND_ROOM}
  return room
end

for at = 1, #demands, ${DEMAND_BYTES} do
  ${READ_DEMAND}
  if link == ${LINK.needsRoomInNext} then room = roomIn(at + ${DEMAND_BYTES})
  elseif link == ${LINK.followsPrevious} then room = admitted * cost end
  ${FIND_ROOM}
  admitted = room > 0 and (room - room % cost) / cost or 0

  local counted = (countsRefused == 1 and calls or admitted) * cost
  local changed = counted > 0
  if onCalendar == 1 then ${END_ON_CALENDAR}
  end
  if changed then
    local expiry = 0
    ${COUNT}
    state = pack(STATE, ${WINDOWS})
    stored[k] = state
    call('SET', keys[k], state, 'PXAT', expiry)
  end
  reply[length + 1] = pack('<I6', admitted)
  reply[length + 2] = state
  length = length + 2
end
return table.concat(reply)
`;

export function packDemands(demands: readonly Demand[]): Buffer {
  const packed = new Float64Array(demands.length * DEMAND_DOUBLES).fill(NOT_COUNTED);
  let at = 0;
  for (const { key, quota, calls, cost, link } of demands) {
    for (const { period, limit } of quota.windows) packed[at + period.index] = limit;
    at += PERIODS.length;
    packed[at++] = key;
    packed[at++] = calls;
    packed[at++] = cost;
    packed[at++] = quota.counts === "attempts" ? 1 : 0;
    packed[at++] = quota.calendar === undefined ? 0 : 1;
    packed[at++] = link;
  }
  return Buffer.from(packed.buffer);
}

export function packBoundaries(calendar: Calendar, now: number): Buffer {
  return Buffer.from(
    new Float64Array(CALENDAR_PERIODS.flatMap((period) => calendar.boundariesNear(period, now))).buffer,
  );
}

/** What became of call number `nth`, counted from 1, among those of the demand at `position` in the batch. */
export function readTally(reply: Buffer, position: number, { quota, calls, cost }: Demand, nth: number): Tally {
  const now = reply.readUIntLE(0, UINT_BYTES);
  const at = UINT_BYTES + position * (UINT_BYTES + STATE_BYTES);
  const admitted = reply.readUIntLE(at, UINT_BYTES);
  const countedAfter = Math.max(0, (quota.counts === "attempts" ? calls : admitted) - nth) * cost;
  const usages = quota.windows.map((window): Usage => {
    const slot = at + UINT_BYTES + window.period.index * 2 * UINT_BYTES;
    const resetMs = Math.max(0, reply.readUIntLE(slot + UINT_BYTES, UINT_BYTES) - now);
    return { window, count: resetMs === 0 ? 0 : reply.readUIntLE(slot, UINT_BYTES) - countedAfter, resetMs };
  });
  return { admitted: nth <= admitted, usages };
}
