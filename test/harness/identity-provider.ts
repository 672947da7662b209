import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { SignJWT } from "jose";

export const newKey = () => ({ kid: randomUUID(), ...generateKeyPairSync("rsa", { modulusLength: 2048 }) });

/** Publishes keys, and mints OAuth2 tokens with the newest. */
export class IdentityProvider {
  keys = [];
  fetches = 0;
  server = createServer((_, response) => {
    this.fetches++;
    const keys = this.keys.map(({ kid, publicKey }) => ({ kid, ...publicKey.export({ format: "jwk" }) }));
    response.end(JSON.stringify({ keys }));
  });

  async start(directory) {
    this.directory = directory;
    this.rotate();
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return { "oauth2.jwk_set.url": `http://127.0.0.1:${this.server.address().port}/certs` };
  }

  rotate() {
    this.keys = [newKey()];
    this.directory.providerKeys.push(this.keys[0].publicKey);
  }

  async headersFor(consumer, claims = {}, { kid, privateKey } = this.keys[0]) {
    const exp = Math.floor(Date.now() / 1000) + 36_000;
    const token = new SignJWT({ iss: "https://id.bank.example", azp: consumer.key, jti: randomUUID(), exp, ...claims });
    return { Authorization: `Bearer ${await token.setProtectedHeader({ alg: "RS256", kid }).sign(privateKey)}` };
  }

  stop() {
    this.server.close().closeAllConnections();
  }
}
