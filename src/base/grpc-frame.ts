/** A flag for compression, then the message's length. */
const PREFIX_BYTES = 5;

export function frame(message: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed[0] = 0;
  framed.writeUInt32BE(message.length, 1);
  framed.set(message, PREFIX_BYTES);
  return framed;
}

/** Undefined unless `bytes` is exactly one uncompressed message. */
export function unframe(bytes: Uint8Array): Uint8Array | undefined {
  if (bytes.length < PREFIX_BYTES || bytes[0] !== 0) return undefined;
  const length = Buffer.prototype.readUInt32BE.call(bytes, 1);
  return length === bytes.length - PREFIX_BYTES ? bytes.subarray(PREFIX_BYTES) : undefined;
}
