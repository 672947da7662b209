import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { unframe } from "../base/grpc-frame.js";
import { PublishRequestSchema } from "../gen/obp/signal/signal_pb.js";
import type { Call } from "../policy/call.js";
import { noFindings, SIGNAL_SCOPE } from "../policy/call.js";
import { gatewayAccount, loginAccount } from "./accounts.js";
import type { Certificates } from "./certificates.js";
import type { ClientAddresses } from "./client-address.js";
import { hasOversizedCredential, readCredential } from "./credentials.js";
import type { HeaderEdits, HttpRequest } from "./http-request.js";
import type { Match, RouteTable, TableRoute } from "./routes/route-table.js";
import { isOverlong } from "./routes/spellings.js";

/** OBP's rule. Other names make no channel, so they get no mark. */
const CHANNEL_NAME = /^[\w.-]{1,128}$/;
/** A real gRPC publish has a handful. */
const MAX_PUBLISH_FIELDS = 32;

type Contents = Pick<Call, "credential" | "account" | "channel"> & { edits: HeaderEdits | undefined };

export interface ReadCall extends Call, Readonly<Contents> {
  readonly route: Partial<TableRoute>;
  /** What is too long to be read. Such a call meets its penalty, if it has one, and no other limiter. */
  readonly oversized: "path" | "credential" | undefined;
}

const UNREAD: Match = { route: { exempt: true }, channel: undefined };

/** Turns a request into what the limiters need to know of it. No I/O. */
export class CallReader {
  private readonly berlinGroupAlias: string | undefined;

  constructor(
    private readonly routes: RouteTable,
    private readonly addresses: ClientAddresses,
    private readonly certificates: Certificates,
    berlinGroupAlias?: string,
  ) {
    this.berlinGroupAlias = berlinGroupAlias && `/${berlinGroupAlias}/`;
  }

  read(request: HttpRequest): ReadCall {
    const call = this.classify(request);
    call.readContents?.();
    return call;
  }

  /** Reads the route and the client. The credential, certificates and body wait for `readContents`. */
  classify(request: HttpRequest): ReadCall {
    const { method, path, headers } = request;
    const oversized = isOverlong(path) ? "path" : hasOversizedCredential(request) ? "credential" : undefined;
    const { route, channel } = oversized ? UNREAD : this.routes.match(method, path);
    const client = this.addresses.of(request);
    let isRead = oversized !== undefined;
    const call: { -readonly [Field in keyof ReadCall]: ReadCall[Field] } = {
      route,
      client,
      isPreflight: method === "OPTIONS" && headers["access-control-request-method"] !== undefined,
      oversized,
      findings: noFindings(),
      credential: undefined,
      account: undefined,
      channel: undefined,
      edits: undefined,
      readContents: () => {
        if (isRead) return;
        isRead = true;
        const presented = readCredential(request, client, this.certificates, this.berlinGroupAlias);
        call.credential = presented.credential;
        call.edits = presented.edits;
        if (route.login !== undefined) call.account = loginAccount(route.login, presented.headers, request.body);
        else if (call.credential?.fromGateway) call.account = gatewayAccount(presented.headers);
        if (route.scope === SIGNAL_SCOPE || route.deletesChannel) call.channel = channelName(channel, request.body);
      },
    };
    return call;
  }
}

/** From the path over REST, and from the body over gRPC. */
function channelName(inPath: string | undefined, body: Uint8Array | undefined): string | undefined {
  const name = inPath ?? (body && publishedTo(body));
  return name !== undefined && CHANNEL_NAME.test(name) ? name : undefined;
}

/** The whole message is walked, since a second name further on would override the first. */
function publishedTo(body: Uint8Array): string | undefined {
  const message = unframe(body);
  if (message === undefined) return undefined;
  const reader = new BinaryReader(message);
  let name: Uint8Array | undefined;
  try {
    for (let fields = 0; reader.pos < reader.len; fields++) {
      const [number, type] = reader.tag();
      if (fields === MAX_PUBLISH_FIELDS || type === WireType.StartGroup) return undefined;
      if (number === PublishRequestSchema.field.channelName.number && type === WireType.LengthDelimited)
        name = reader.bytes();
      else reader.skip(type);
    }
  } catch {
    return undefined;
  }
  return name && Buffer.from(name.subarray(0, 256)).toString();
}
