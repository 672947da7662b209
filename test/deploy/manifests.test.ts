import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { EnvoyProcess } from "../../src/demo/envoy-process.js";
import { SampleObp } from "../../src/demo/sample-obp/sample-obp.js";
import { send } from "../harness/http.js";
import { ApiServer } from "../harness/kubernetes.js";
import { FREE_PORTS, Limiter, ROOT } from "../harness/limiter.js";
import { freePort, scratchFolder } from "../harness/processes.js";
import { findEnvoy } from "../harness/programs.js";
import { BANKS } from "../harness/stack.js";
import { forThisTest } from "../harness/use-stack.js";

const api = new ApiServer();
beforeAll(() => api.start(), 120_000);
afterAll(() => api.stop());

async function restricted(namespace) {
  await api.kubectl("create", "namespace", namespace);
  const labels = ["enforce", "warn"].map((mode) => `pod-security.kubernetes.io/${mode}=restricted`);
  await api.kubectl("label", "namespace", namespace, ...labels);
  await api.kubectl("create", "serviceaccount", "default", "--namespace", namespace);
}

test("the namespaces of these tests do refuse a pod that is not restricted", async () => {
  await restricted("control");
  await expect(api.kubectl("run", "plain", "--image", "none", "--namespace", "control")).rejects.toThrow(
    /violates PodSecurity/,
  );
});

describe.each([
  ["base", 429],
  ["shadow", 200],
  ["sidecar", 429],
])("the %s manifests", (name, statusWhenSuspended) => {
  const folder = `${ROOT}deploy/kubernetes/${name}`;
  const objects = [];
  const ofKind = (kind) => objects.filter((object) => object.kind === kind);
  beforeAll(async () =>
    objects.push(...parseAllDocuments(await api.kubectl("kustomize", folder)).map((document) => document.toJS())),
  );

  test("are accepted by a real API server, as are their pods at the restricted level", async () => {
    await restricted(name);
    const strictly = ["--namespace", name, "--validate=strict", "--warnings-as-errors"];
    await api.kubectl("apply", "--kustomize", folder, ...strictly);
    expect(ofKind("Deployment")).toHaveLength(name === "sidecar" ? 1 : 2);
    for (const { metadata, spec } of ofKind("Deployment")) {
      const file = join(scratchFolder(), "pod.json");
      writeFileSync(file, JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata, spec: spec.template.spec }));
      expect(await api.kubectl("create", "--filename", file, ...strictly)).toContain("created");
    }
  });

  /** Writes a container's volumes into a folder, as the kubelet would, and gives its arguments and environment. */
  function mount(containerName, secret) {
    const pods = ofKind("Deployment").map(({ spec }) => spec.template.spec);
    const [[pod, container]] = pods.flatMap((pod) =>
      [...pod.containers, ...(pod.initContainers ?? [])]
        .filter(({ name }) => name === containerName)
        .map((found) => [pod, found]),
    );
    const root = scratchFolder();
    for (const { name, mountPath, subPath } of container.volumeMounts) {
      expect(subPath).toBeUndefined();
      const { configMap } = pod.volumes.find((volume) => volume.name === name);
      const files = configMap
        ? ofKind("ConfigMap").find(({ metadata }) => metadata.name === configMap.name).data
        : secret;
      mkdirSync(root + mountPath, { recursive: true });
      for (const [file, content] of Object.entries(files)) writeFileSync(join(root, mountPath, file), content);
    }
    const rooted = (text) => text.replace(/^\/etc\//, `${root}/etc/`);
    const env = (container.env ?? []).map(({ name, value, valueFrom }) => [
      name,
      rooted(value ?? secret[valueFrom.secretKeyRef.key]),
    ]);
    return { pod, container, args: container.args.map(rooted), env: Object.fromEntries(env) };
  }

  test("hold settings and an Envoy config that start the real programs", async () => {
    const obp = await forThisTest(new SampleObp()).start();
    const { directory } = obp;
    const consumer = directory.addConsumer("suspended");
    directory.addRecord(consumer.id, { day: 0 });
    const sync = directory.addUser("sync", ["CanReadCallLimits"]);
    const secret = {
      "redis-url": inject("redisUrl"),
      "mongodb-url": `${inject("mongoUrl")}/manifests-${name}`,
      "sync-username": sync.name,
      "sync-password": sync.password,
      "sync-consumer-key": directory.addConsumer("sync").key,
    };
    const { args, env } = mount("limiter", secret);
    const onLoopback = Object.keys(FREE_PORTS).map((name) => [`LIMITER_${name.toUpperCase().replace(".", "_")}`, "0"]);
    const limiter = await forThisTest(new Limiter()).start(args.at(-1), {
      env: { ...env, ...Object.fromEntries(onLoopback), LIMITER_OBP_URL: obp.url },
    });
    await limiter.ready();

    // Only the addresses change, and each of the limiter's must lead to it in the cluster too.
    const { pod, container, args: envoyArgs } = mount("envoy");
    const config = parse(readFileSync(envoyArgs[1], "utf8"));
    const [admin, port, stats] = [await freePort(), await freePort(), await freePort()];
    const ports = {
      limiter: limiter.addresses.grpc.port,
      limiter_management: limiter.addresses.management.port,
      obp: Number(new URL(obp.url).port),
      obp_grpc: obp.grpcPort,
      admin,
    };
    const inCluster = [
      ...ofKind("Service").flatMap(({ metadata, spec }) => spec.ports.map(({ port }) => `${metadata.name}:${port}`)),
      ...[env.LIMITER_GRPC_LISTEN, env.LIMITER_MANAGEMENT_LISTEN].map((address) =>
        address?.replace(pod.hostAliases[0].ip, pod.hostAliases[0].hostnames[0]),
      ),
    ];
    for (const { name, load_assignment } of config.static_resources.clusters) {
      if (load_assignment === undefined) continue;
      const { socket_address } = load_assignment.endpoints[0].lb_endpoints[0].endpoint.address;
      if (name.startsWith("limiter"))
        expect(inCluster).toContain(`${socket_address.address}:${socket_address.port_value}`);
      // A name from the hosts file, as the sidecar's is.
      Object.assign(socket_address, { address: name === "admin" ? "127.0.0.1" : "localhost", port_value: ports[name] });
    }
    for (const [at, { address }] of [config.admin, ...config.static_resources.listeners].entries()) {
      address.socket_address = { address: "127.0.0.1", port_value: [admin, port, stats][at] };
    }
    const envoy = new EnvoyProcess(await findEnvoy(), config);
    onTestFinished(() => envoy.stop());
    await envoy.listening(AbortSignal.timeout(30_000));

    const headers = { DirectLogin: `token=${directory.addToken({ consumer })}` };
    expect((await send(port, BANKS, { headers })).status).toBe(statusWhenSuspended);
    expect(await limiter.metric("fail_opens_total")).toBe(0);
    expect((await send(stats, container.readinessProbe.httpGet.path)).body).toBe("LIVE\n");
    expect((await send(stats, "/stats/prometheus")).body).toMatch(/^envoy_http_ext_authz_error\S+ 0$/m);
    expect((await send(stats, "/quitquitquit", { method: "POST" })).status).toBe(404);
  });
});
