import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { newCertificate } from "./certificates.js";
import { Child, freePort, scratchFolder, waitFor } from "./processes.js";
import { findKubernetes } from "./programs.js";

/** A real kube-apiserver on etcd, with no nodes and no controllers. */
export class ApiServer {
  children = [];
  folder = scratchFolder();

  async start() {
    const [client, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
    await this.run("etcd", {
      "data-dir": join(this.folder, "etcd"),
      "listen-client-urls": client,
      "advertise-client-urls": client,
      "listen-peer-urls": peer,
      "initial-advertise-peer-urls": peer,
      "initial-cluster": `default=${peer}`,
    });
    const [port, token, { certFile, keyFile }] = [await freePort(), randomUUID(), newCertificate("kube-apiserver")];
    writeFileSync(join(this.folder, "tokens.csv"), `${token},admin,admin,system:masters\n`);
    writeFileSync(join(this.folder, "kubeconfig"), "");
    const server = await this.run("kube-apiserver", {
      "etcd-servers": client,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "endpoint-reconciler-type": "none",
      "secure-port": port,
      "tls-cert-file": certFile,
      "tls-private-key-file": keyFile,
      "token-auth-file": join(this.folder, "tokens.csv"),
      "service-account-issuer": "https://kubernetes.default.svc",
      "service-account-key-file": keyFile,
      "service-account-signing-key-file": keyFile,
      "service-cluster-ip-range": "10.0.0.0/24",
    });
    this.access = flags({
      kubeconfig: join(this.folder, "kubeconfig"),
      "cache-dir": join(this.folder, "cache"),
      server: `https://127.0.0.1:${port}`,
      "certificate-authority": certFile,
      token,
    });
    const isReady = () => {
      if (server.hasExited) throw new Error(`kube-apiserver exited: ${server.stderr.slice(-2000)}`);
      return this.kubectl("get", "--raw", "/readyz").catch(() => false);
    };
    await waitFor("kube-apiserver", isReady, 100_000);
  }

  async run(program, options) {
    this.children.push(new Child(await findKubernetes(program), flags(options)));
    return this.children.at(-1);
  }

  async kubectl(...args) {
    const { code, stdout, stderr } = await new Child(await findKubernetes("kubectl"), [
      ...args,
      ...this.access,
    ]).finished();
    if (code !== 0) throw new Error(`kubectl ${args.join(" ")}: ${stderr}`);
    return stdout;
  }

  stop() {
    return Promise.all(this.children.map((child) => child.stop()));
  }
}

const flags = (options) => Object.entries(options).map(([name, value]) => `--${name}=${value}`);
