import type { Server, TlsOptions } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { repeat } from "../base/loops.js";
import { Outage } from "../base/outage.js";
import type { Listener, Settings } from "../config/schema.js";
import { FOR_ENVOY, hasTls, listenerPems } from "../config/tls-files.js";
import { SECOND } from "../policy/periods.js";

/** The listeners' certificate, followed as it is renewed. */
export class ListenerTls {
  private pems: ReturnType<typeof listenerPems>;
  private readonly servers: Server[] = [];

  constructor(
    private readonly settings: Settings,
    log: Logger,
    stop: AbortSignal,
  ) {
    this.pems = listenerPems(settings);
    const outage = new Outage("Renewing the TLS certificate", log);
    const renew = async (): Promise<void> => {
      const pems = listenerPems(settings);
      outage.ended();
      if (isDeepStrictEqual(pems, this.pems)) return;
      this.pems = pems;
      for (const server of this.servers) server.setSecureContext(pems);
      log.info({ event: "certificate_renewed" }, "new connections get the new TLS certificate");
    };
    if (this.pems.cert !== undefined) void repeat(2 * SECOND.ms, stop, renew, (error) => outage.began(error));
  }

  /** Undefined for a listener that has no TLS. */
  secure<Secure extends Server>(listener: Listener, create: (options: TlsOptions) => Secure): Secure | undefined {
    if (!hasTls(this.settings, listener)) return undefined;
    const requestCert = this.pems.ca !== undefined && FOR_ENVOY.includes(listener);
    const server = create({ ...this.pems, requestCert });
    this.servers.push(server);
    return server;
  }
}
