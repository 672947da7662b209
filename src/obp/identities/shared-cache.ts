import { createHash } from "node:crypto";
import { CompactEncrypt, compactDecrypt } from "jose";
import { z } from "zod";
import { parseJson } from "../../base/json.js";
import type { FailOpenStores } from "../../policy/fail-open-stores.js";
import type { Credential } from "../../policy/identity.js";
import type { CacheEntry } from "./cache-entry.js";

/** A replica that dies in a look-up holds up the others for no longer than this. */
const LOCK_MS = 2000;

/** A stored format. */
const storedAnswer: z.ZodType<CacheEntry> = z.object({
  answer: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("consumer"), consumerId: z.string() }),
    z.object({ kind: z.literal("unnamed") }),
    z.object({ kind: z.literal("failed"), status: z.int(), body: z.string() }),
  ]),
  renewAt: z.number(),
  freshUntil: z.number(),
  staleUntil: z.number(),
});

/** Answers in the store, so that a credential costs OBP one look-up for the whole fleet and a rollout costs none. */
export class SharedCache {
  constructor(private readonly stores: FailOpenStores) {}

  async get(credential: Credential): Promise<CacheEntry | undefined> {
    const text = await this.stores.get(`identity:${credential.key}`);
    const stored = text === undefined ? undefined : storedAnswer.safeParse(parseJson(text)).data;
    if (stored?.answer.kind !== "failed") return stored;
    const opened = await compactDecrypt(stored.answer.body, sealingKey(credential)).catch(() => undefined);
    return opened && { ...stored, answer: { ...stored.answer, body: new TextDecoder().decode(opened.plaintext) } };
  }

  async set(credential: Credential, entry: CacheEntry, ttlMs: number): Promise<void> {
    let { answer } = entry;
    if (answer.kind === "failed") {
      // OBP's error can quote the credential, so only a replica that holds the credential may read it.
      const sealed = new CompactEncrypt(Buffer.from(answer.body)).setProtectedHeader({ alg: "dir", enc: "A256GCM" });
      answer = { ...answer, body: await sealed.encrypt(sealingKey(credential)) };
    }
    const text = JSON.stringify({ ...entry, answer });
    await this.stores.set(`identity:${credential.key}`, text, ttlMs);
  }

  /** Only the replica that gets the lock asks OBP. */
  lock(credential: Credential): Promise<boolean> {
    return this.stores.claim(`asking:${credential.key}`, LOCK_MS);
  }

  unlock(credential: Credential): Promise<void> {
    return this.stores.clear(`asking:${credential.key}`);
  }
}

function sealingKey({ headers }: Credential): Uint8Array {
  return createHash("sha256")
    .update(`seal ${JSON.stringify(headers)}`)
    .digest();
}
