/** `conflict`: the request makes sense, but not as things stand. `incomplete`: some of it may have been done. */
export type ServiceErrorKind = "invalid" | "not_found" | "already_exists" | "conflict" | "incomplete";

/** Why a service did not do what it was asked. Any other error means that something it needs is unavailable. */
export class ServiceError extends Error {
  constructor(
    readonly kind: ServiceErrorKind,
    message: string,
  ) {
    super(message);
  }
}

export function invalid(message: string): ServiceError {
  return new ServiceError("invalid", message);
}

export function conflict(message: string): ServiceError {
  return new ServiceError("conflict", message);
}

export function notFound(message: string): ServiceError {
  return new ServiceError("not_found", message);
}
