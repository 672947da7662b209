import { parseJson, stringField } from "../../base/json.js";
import { firstHeader } from "../../obp/obp-client.js";
import { type Authenticator, directLoginParameters } from "./authenticator.js";
import type { Directory } from "./directory.js";
import { type Context, type Endpoint, endpoint, ObpError, type Reply, requireRole } from "./exchange.js";

/** The sample's own identity provider. */
export const TOKEN_PATH = "/obp-oidc/token";

const TOKEN_SECONDS = 300;
const BAD_PASSWORD = "OBP-20004: Invalid login credentials. Check username/password.";

export function loginEndpoints(directory: Directory, authenticator: Authenticator): Endpoint[] {
  const directLogin = ({ request }: Context): Reply => {
    const parameters = directLoginParameters(request);
    if (parameters === undefined) throw new ObpError(400, "OBP-20082: The DirectLogin header is missing.");
    const user = directory.users.get(parameters.get("username") ?? "");
    if (user === undefined || user.password !== parameters.get("password")) throw new ObpError(401, BAD_PASSWORD);
    const consumer = authenticator.withKey(parameters.get("consumer_key"));
    if (consumer === undefined) throw new ObpError(401, "OBP-20008: Invalid Consumer Key.");
    return [201, { token: directory.addToken({ consumer, user }) }];
  };

  const clientCredentials = ({ request }: Context): Reply => {
    const basic = Buffer.from(firstHeader(request, "Authorization")?.replace("Basic ", "") ?? "", "base64").toString();
    const [id, secret] = basic.split(":").map(decodeURIComponent);
    const granted = new URLSearchParams(request.body).get("grant_type") === "client_credentials";
    if (!granted || secret === undefined || authenticator.withKey(id)?.secret !== secret)
      return [401, { error: "invalid_client" }];
    const access_token = directory.sign({ azp: id, exp: Math.floor(Date.now() / 1000) + TOKEN_SECONDS });
    return [200, { access_token, token_type: "Bearer", expires_in: TOKEN_SECONDS }];
  };

  const verifyCredentials = ({ request, caller }: Context): Reply => {
    requireRole(caller, "CanVerifyUserCredentials");
    const body = parseJson(request.body);
    const user = directory.users.get(stringField(body, "username") ?? "");
    if (user === undefined || user.password !== stringField(body, "password")) throw new ObpError(401, BAD_PASSWORD);
    return [200, { user_id: user.id, username: user.name }];
  };

  const logins = [
    endpoint("POST", "/my/logins/direct", directLogin),
    endpoint("POST", "/obp/{version}/my/logins/direct", directLogin),
    endpoint("POST", TOKEN_PATH, clientCredentials),
    endpoint("POST", "/my/logins/siwe/challenge", () => [201, { nonce: crypto.randomUUID() }]),
    endpoint("POST", "/my/logins/siwe", () => {
      throw new ObpError(400, "OBP-20102: The sample OBP cannot check an Ethereum signature.");
    }),
  ];
  return [
    ...logins.map((login) => ({ ...login, unauthenticated: true })),
    endpoint("POST", "/obp/{version}/users/verify-credentials", verifyCredentials),
  ];
}
