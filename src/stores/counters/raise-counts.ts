// Carries counts over from elsewhere, in Redis and in the embedded store.
//
// A window is replaced, count and end together, only by one with a higher count. Ends are never compared: OBP gives
// them in whole seconds from now, so the same window has a slightly different end each time that it is read.
import type { CarriedWindow } from "../../policy/counting.js";
import { PERIODS } from "../../policy/periods.js";

/**
 * KEYS[1]: a subject's state, in the format of take-script.ts. ARGV: per window, its period's index, its count and the
 * milliseconds that it has left. Returns the count that each of these windows had.
 */
export const RAISE_SCRIPT = `
local STATE = '<${"I6I6".repeat(PERIODS.length)}'
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local size = struct.size(STATE)
local stored = redis.call('MGET', KEYS[1])[1]
if not stored or #stored ~= size then stored = string.rep('\\0', size) end
local state = {struct.unpack(STATE, stored)}

local before, changed = {}, false
for at = 1, #ARGV, 3 do
  local slot, count = 2 * ARGV[at] + 1, tonumber(ARGV[at + 1])
  local had = state[slot + 1] > now and state[slot] or 0
  before[#before + 1] = had
  if count > had then state[slot], state[slot + 1], changed = count, now + ARGV[at + 2], true end
end

if changed then
  local expiry = 0
  for slot = 2, ${2 * PERIODS.length}, 2 do expiry = math.max(expiry, state[slot]) end
  redis.call('SET', KEYS[1], struct.pack(STATE, unpack(state, 1, ${2 * PERIODS.length})), 'PXAT', expiry)
end
return before
`;

export function raiseArguments(windows: readonly CarriedWindow[]): number[] {
  return windows.flatMap(({ period, count, resetMs }) => [period.index, count, resetMs]);
}

/** The same for the embedded store. It changes `open`, which is by period index. */
export function raiseInPlace(
  open: { count: number; endsAt: number }[],
  windows: readonly CarriedWindow[],
  now: number,
): number[] {
  return windows.map(({ period, count, resetMs }) => {
    const ours = open[period.index];
    const had = ours !== undefined && ours.endsAt > now ? ours.count : 0;
    if (count > had) open[period.index] = { count, endsAt: now + resetMs };
    return had;
  });
}
