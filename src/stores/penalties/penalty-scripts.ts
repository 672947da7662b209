// KEYS[1] is one hash, a stored format that the previous release reads and writes too. A field that is named by a range
// holds that range's entry as JSON. Every writer of either release gives `revision` a new value. The previous release
// ignores the other fields, and takes a tombstone for no penalty.
import { DAY } from "../../policy/periods.js";
import { KEEP_ALIVE, NOW } from "../redis/lua.js";

/** A replica that is cut off from Redis for longer than this may not learn that a penalty was lifted. */
const TOMBSTONE_MS = DAY.ms;

/**
 * ARGV: the generation and the edits that the caller last saw, and an unused generation. Returns the time, the generation
 * and the edits. Edits are counted here, so that those of the previous release count too. The hash is kept alive even
 * with no penalty in it, so its absence always means a loss.
 */
export const VERSION_SCRIPT = `
${NOW}
local key = KEYS[1]
local stored = redis.call('HMGET', key, 'generation', 'edits', 'revision', 'countedRevision')
local generation, edits, revision = stored[1], tonumber(stored[2]) or 0, stored[3] or ''
local lost = not generation or (generation == ARGV[1] and edits < tonumber(ARGV[2]))
if lost or revision ~= stored[4] then
  generation, edits = lost and ARGV[3] or generation, edits + 1
  -- A full Redis lets a script go on writing once it has deleted.
  redis.call('HDEL', key, 'edits')
  redis.call('HSET', key, 'generation', generation, 'edits', edits, 'countedRevision', revision)
end
${KEEP_ALIVE}
return {now, generation, edits}
`;

export type Action = "add" | "put" | "remove" | "prune" | "restore" | "markLifted";

/** ARGV: the action, a new revision, then pairs of a range and an entry. Returns, per range, 1 if the action changed it. */
export const EDIT_SCRIPT = `
${NOW}
local key, action = KEYS[1], ARGV[1]
local function read(text)
  local readable, entry = pcall(cjson.decode, text)
  return readable and type(entry) == 'table' and entry or {}
end
local function changedAt(entry) return tonumber(entry.changedAt or entry.createdAt) or 0 end
local function endOf(entry) return tonumber(entry.expiresAt or entry.keptUntil) or 0 end
local function after(entry) return math.max(now, changedAt(entry) + 1) end
local function tombstone(range, penalty, at)
  return cjson.encode({range = range, changedAt = at, keptUntil = math.min(endOf(penalty), now + ${TOMBSTONE_MS})})
end

local changed, edited, lastEnd = {}, false, now
for i = 3, #ARGV, 2 do
  local range, text = ARGV[i], ARGV[i + 1]
  local stored = redis.call('HGET', key, range)
  local old, given = read(stored), read(text)
  local inForce = old.expiresAt and endOf(old) > now
  local new
  if action == 'put' or (action == 'add' and not inForce) then
    -- Appended, since cjson would round a large limit.
    new = string.format('%s,"changedAt":%.0f}', text:sub(1, -2), after(old))
  elseif action == 'remove' and inForce then
    -- A full Redis lets a script go on writing once it has deleted.
    redis.call('HDEL', key, range)
    new = tombstone(range, old, after(old))
  elseif action == 'restore' and changedAt(given) > changedAt(old) then
    new = text
  elseif action == 'markLifted' and not stored then
    new = tombstone(range, given, changedAt(given) + 1)
  elseif action == 'prune' and endOf(old) <= now then
    redis.call('HDEL', key, range)
  end
  if new then
    redis.call('HSET', key, range, new)
    edited, lastEnd = true, math.max(lastEnd, endOf(given))
  end
  changed[#changed + 1] = new and 1 or 0
end
if edited then
  redis.call('HSET', key, 'revision', ARGV[2])
  ${KEEP_ALIVE}
  redis.call('PEXPIRE', key, math.max(math.ceil(lastEnd - now), redis.call('PTTL', key)))
end
return changed
`;
