const WIDTH = 30;
const REDRAW_MS = 200;

/** A bar on standard error, if that is a terminal. `read` gives the share that is done, if known. Call the result to end it. */
export function showProgress(read: () => { share: number | undefined; text: string }): () => void {
  const { stderr } = process;
  if (!stderr.isTTY) return () => undefined;
  const write = (line: string): void => {
    stderr.write(`\r${line}`);
    stderr.clearLine(1);
  };
  const timer = setInterval(() => {
    const { share, text } = read();
    if (share === undefined) return write(text);
    write(`[${"#".repeat(Math.round(share * WIDTH)).padEnd(WIDTH, ".")}] ${Math.floor(share * 100)}%  ${text}`);
  }, REDRAW_MS);
  return () => {
    clearInterval(timer);
    write("");
  };
}
