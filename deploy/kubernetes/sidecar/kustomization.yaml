# The limiter in Envoy's own pod, which saves a network hop. It needs Kubernetes 1.29 or later.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]

patches:
  # A sidecar starts before Envoy and is stopped after it, so it has nothing to drain.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: obp-limiter }
      spec:
        template:
          spec:
            containers:
              - name: limiter
                restartPolicy: Always
                lifecycle: null
                env:
                  - { name: LIMITER_GRPC_LISTEN, value: "127.0.0.1:50051" }
                  - { name: LIMITER_MANAGEMENT_LISTEN, value: "127.0.0.1:8081" }
                  - { name: LIMITER_SHUTDOWN_DRAIN_SECONDS, value: "0" }
  # The name in Envoy's config now means this pod.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: obp-envoy }
      spec:
        template:
          spec:
            hostAliases: [{ ip: 127.0.0.1, hostnames: [obp-limiter] }]
            initContainers: [{ name: limiter }]
            volumes:
              - { name: settings, configMap: { name: obp-limiter } }
              - { name: secret, secret: { secretName: obp-limiter } }
  # Kustomize leaves these out of what it prints.
  - target: { name: obp-limiter, kind: Deployment|Service|NetworkPolicy|PodDisruptionBudget|HorizontalPodAutoscaler }
    patch: |
      kind: any
      metadata: { name: any, annotations: { config.kubernetes.io/local-config: "true" } }

replacements:
  - source: { kind: Deployment, name: obp-limiter, fieldPath: spec.template.spec.containers.0 }
    targets:
      - select: { kind: Deployment, name: obp-envoy }
        fieldPaths: [spec.template.spec.initContainers.0]
