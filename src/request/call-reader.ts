import { fromBinary } from "@bufbuild/protobuf";
import { unframe } from "../base/grpc-frame.js";
import { PublishRequestSchema } from "../gen/obp/signal/signal_pb.js";
import { type Call, noFindings, SIGNAL_SCOPE } from "../policy/call.js";
import { gatewayAccount, loginAccount } from "./accounts.js";
import type { Certificates } from "./certificates.js";
import type { ClientAddresses } from "./client-address.js";
import { readCredential } from "./credentials.js";
import type { HeaderEdits, HttpRequest } from "./http-request.js";
import type { RouteTable, TableRoute } from "./routes/route-table.js";

export interface ReadCall extends Call {
  readonly route: Partial<TableRoute>;
  readonly edits: HeaderEdits | undefined;
}

/** Turns a request into what the limiters need to know of it. No I/O. */
export class CallReader {
  constructor(
    private readonly routes: RouteTable,
    private readonly addresses: ClientAddresses,
    private readonly certificates: Certificates,
  ) {}

  read(request: HttpRequest): ReadCall {
    const { route, channel } = this.routes.match(request.method, request.path);
    const client = this.addresses.of(request);
    const { headers, credential, edits } = readCredential(request, client?.address, this.certificates);
    let account: string | undefined;
    if (route.login !== undefined) account = loginAccount(route.login, headers, request.body);
    else if (credential?.fromGateway) account = gatewayAccount(headers);
    const signals = route.scope === SIGNAL_SCOPE || route.deletesChannel;
    return {
      route,
      client,
      credential,
      account,
      channel: signals ? channelName(channel, request.body) : undefined,
      findings: noFindings(),
      edits,
    };
  }
}

/** OBP's rule. Other names make no channel, so they get no mark. */
const CHANNEL_NAME = /^[\w.-]{1,128}$/;

/** From the path over REST, and from the body over gRPC. */
export function channelName(inPath: string | undefined, body: Uint8Array | undefined): string | undefined {
  const name = inPath ?? (body && publishedTo(body));
  return name !== undefined && CHANNEL_NAME.test(name) ? name : undefined;
}

function publishedTo(body: Uint8Array): string | undefined {
  // The whole message is needed: a second name further on would override the first.
  const message = unframe(body);
  try {
    return message && fromBinary(PublishRequestSchema, message, { readUnknownFields: false }).channelName;
  } catch {
    return undefined;
  }
}
