import { ENVOY } from "../../src/demo/envoy-program.js";
import { findProgram, runInstaller } from "../../src/demo/programs.js";

const fromCondaForge = (name, conda, ...alongside) => ({
  name,
  folder: conda,
  path: `bin/${name}`,
  advice: `Put ${name} on PATH, or install micromamba so that it can be fetched from conda-forge.`,
  install: (folder) =>
    runInstaller("micromamba", [
      "create",
      "--yes",
      "--prefix",
      folder,
      "--override-channels",
      "-c",
      "conda-forge",
      conda,
      ...alongside,
    ]),
});

export const findEnvoy = () => findProgram(ENVOY);
export const findRedis = () => findProgram(fromCondaForge("redis-server", "redis-server"));
export const findMongo = () => findProgram(fromCondaForge("mongod", "mongodb"));
/** conda-forge's Prometheus lacks it. Debian's is unpacked, since installing it would start a server. */
export const findPromtool = () =>
  findProgram({
    name: "promtool",
    folder: "promtool",
    path: "usr/bin/promtool",
    advice: "Put Prometheus's promtool on PATH; on Debian, apt-get update lets it be fetched.",
    install: (folder, scratch) =>
      runInstaller("sh", [
        "-c",
        'cd "$1" && apt-get download prometheus && dpkg-deb -x ./*.deb "$2"',
        "sh",
        scratch,
        folder,
      ]),
  });
export const findKubernetes = (name) =>
  findProgram(fromCondaForge(name, "kubernetes-server", "kubernetes-client", "etcd"));
/** The image's Node, whichever is on PATH. */
export const findNode24 = () =>
  findProgram({ ...fromCondaForge("node24", "nodejs=24"), folder: "node24", path: "bin/node" });
export const findChromium = () =>
  findProgram({
    name: "chromium",
    folder: "chromium",
    path: "chromium",
    advice: "Put chromium on PATH; on Debian, apt-get install chromium.",
    install: () => Promise.reject(new Error("neither PyPI nor conda-forge has it")),
  });
