/** Aborted by SIGINT or SIGTERM. Later ones are ignored, since npm passes on a Ctrl-C that we have had already. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  process.on("SIGINT", () => controller.abort()).on("SIGTERM", () => controller.abort());
  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<undefined> {
  return new Promise((resolve) =>
    signal.aborted ? resolve(undefined) : signal.addEventListener("abort", () => resolve(undefined)),
  );
}
