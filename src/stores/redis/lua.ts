// Lines that several scripts share.
import { DAY, MONTH } from "../../policy/periods.js";

/** Defines `now`: Redis's clock, in milliseconds. */
export const NOW = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

/** Keeps KEYS[1] for as long as any replica runs, with one write a day. */
export const KEEP_ALIVE = `
if redis.call('PTTL', KEYS[1]) < ${MONTH.ms - DAY.ms} then redis.call('PEXPIRE', KEYS[1], ${MONTH.ms}) end`;
