import type { Http2Session } from "node:http2";
import { types } from "node:util";

const STREAMS_PER_TABLE = 256;

/**
 * Node keeps a session's streams in a Map, and V8 leaves the entries in each table that a Map outgrows. Once that Map
 * is old, they keep every stream alive until a full collection, at an eighth of Check's cost. A fresh one stays young.
 * Call what this gives once for each stream.
 *
 * The Map is Node's own business. On a version that keeps it elsewhere this does nothing, and gives undefined.
 */
export function streamTableRenewer(session: Http2Session): (() => void) | undefined {
  const key = Object.getOwnPropertySymbols(session).find(({ description }) => description === "state");
  const state: { streams: Map<number, unknown> } | undefined = key && Reflect.get(session, key);
  if (state === undefined || !types.isMap(state.streams)) return undefined;
  let streams = 0;
  return () => {
    if (++streams % STREAMS_PER_TABLE === 0) state.streams = new Map(state.streams);
  };
}
