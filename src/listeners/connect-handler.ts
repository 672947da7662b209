import { type ConnectNodeAdapterOptions, connectNodeAdapter } from "@connectrpc/connect-node";

/** Connect's adapter throws on a request with no host, which would end the process. */
export function connectHandler(options: ConnectNodeAdapterOptions): ReturnType<typeof connectNodeAdapter> {
  const handle = connectNodeAdapter(options);
  return (request, response) => {
    try {
      handle(request, response);
    } catch {
      response.writeHead(400);
      response.end();
    }
  };
}
