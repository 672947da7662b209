// Reads documents one by one from their bytes, so that one which the driver cannot decode spoils no other.

import { hash } from "node:crypto";
import { BSON } from "mongodb";
import { causeOf } from "../../base/outage.js";
import { keyOf } from "./mongo-collections.js";
import { readRecord, recordId, type StoredRecord, UnreadableRecord } from "./stored-record.js";

/** Enough to find the document's name. */
const LENIENT = { bsonRegExp: true, validation: { utf8: false } };

export interface Decoded {
  readonly key: string;
  /** What to call it in the log. */
  readonly name: string;
  readonly record: StoredRecord | UnreadableRecord;
}

export function decode(bytes: Uint8Array): Decoded {
  try {
    const document = BSON.deserialize(bytes);
    return { ...namesOf(document), record: readRecord(document) };
  } catch (error) {
    const record = new UnreadableRecord(`it cannot be decoded: ${causeOf(error).slice(0, 200)}`);
    try {
      return { ...namesOf(BSON.deserialize(bytes, LENIENT)), record };
    } catch {
      // MongoDB puts the `_id` first.
      return { key: hash("sha1", bytes), name: `0x${Buffer.from(bytes.subarray(4, 44)).toString("hex")}`, record };
    }
  }
}

function namesOf(document: BSON.Document): Omit<Decoded, "record"> {
  const key = keyOf(document._id);
  return { key, name: recordId(document) ?? key };
}
