import { hash, timingSafeEqual } from "node:crypto";
import {
  Code,
  ConnectError,
  createContextKey,
  type HandlerContext,
  type Interceptor,
  type StreamRequest,
  type UnaryRequest,
} from "@connectrpc/connect";
import { faultsInOperatorAccess } from "../../config/requirements.js";
import type { Settings } from "../../config/schema.js";
import { isLoopback } from "../../config/values.js";
import type { ForceOptions } from "../../replica/consumers.js";
import { invalid } from "../../replica/service-error.js";
import type { WriteOptions } from "../../telemetry/audit.js";

export interface Access {
  readonly name: string;
  readonly readOnly: boolean;
  readonly hasToken: boolean;
}

const access = createContextKey<Access>({ name: "", readOnly: true, hasToken: false });

/** Any other method is a write, so a new one is closed to read-only tokens until it is named here. */
const READS = /^(Get|List|Explain$|Diagnose$)/;

/** Lets in only callers that may use the method. The settings are read anew each time, so a token can be revoked. */
export function admitting(settings: () => Settings): Interceptor {
  return (next) => (request) => {
    request.contextValues.set(access, operatorOf(request, settings()));
    return next(request);
  };
}

function operatorOf({ url, header, method }: UnaryRequest | StreamRequest, settings: Settings): Access {
  const { host, hostname } = new URL(url);
  const origin = header.get("origin");
  if (origin !== null && URL.parse(origin)?.host !== host) {
    throw new ConnectError("a page on another origin may not call the operator API", Code.PermissionDenied);
  }

  const tokens = settings["operator.tokens"];
  if (tokens.length === 0 && faultsInOperatorAccess(settings).length === 0) {
    // A web page can point a name of its own at 127.0.0.1, and is then of the same origin.
    if (!isLoopback(hostname)) {
      throw new ConnectError(
        "without operator.tokens, call the operator API as localhost or 127.0.0.1",
        Code.PermissionDenied,
      );
    }
    return { name: "an operator on loopback", readOnly: false, hasToken: false };
  }

  const presented = digest(header.get("authorization")?.replace(/^bearer +/i, "") ?? "");
  const match = tokens.find(({ token }) => timingSafeEqual(digest(token), presented));
  if (match === undefined)
    throw new ConnectError("this needs one of operator.tokens, as a Bearer token", Code.Unauthenticated);
  if (match.read_only && !READS.test(method.name))
    throw new ConnectError(`the token ${match.name} is read-only`, Code.PermissionDenied);
  return { name: match.name, readOnly: match.read_only ?? false, hasToken: true };
}

export function accessOf({ values }: HandlerContext): Access {
  return values.get(access);
}

const MAX_REASON = 255;

export function writeOptions(
  { reason = "", dryRun = false, force }: { readonly reason?: string; readonly dryRun?: boolean } & ForceOptions,
  context: HandlerContext,
): WriteOptions & ForceOptions {
  if (reason.length > MAX_REASON) throw invalid(`a reason is at most ${MAX_REASON} characters`);
  return { author: { by: accessOf(context).name, why: reason.trim() }, dryRun, force };
}

function digest(token: string): Buffer {
  return hash("sha256", token, "buffer");
}
