/** For the `catch` of whatever listens on the port of `--port`. */
export function adviseOnPort(port: number): (error: Error) => never {
  return (error) => {
    throw /already in use/.test(error.message) ? new Error(`port ${port} is in use; pass another with --port`) : error;
  };
}
