# The limiter behind an Istio gateway that serves OBP alone, for a limiter in the namespace obp. docs/envoy.md says what this lacks.
# Merge the first part into your installation. Its path normalisation holds for the whole mesh.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    pathNormalization: { normalization: MERGE_SLASHES }
    extensionProviders:
      - name: obp-limiter
        envoyExtAuthzGrpc:
          service: obp-limiter.obp.svc.cluster.local
          port: 50051
          # Istio's defaults are to wait ten minutes, and then to refuse.
          timeout: 2s
          failOpen: true
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: { name: obp-limiter, namespace: istio-system }
spec:
  selector: { matchLabels: { istio: obp-gateway } }
  action: CUSTOM
  provider: { name: obp-limiter }
  # Every call through this gateway. A rule by host would let a call past that spelt the host another way.
  rules: [{}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: { name: obp-api, namespace: obp }
spec:
  hosts: ["*"]
  gateways: [istio-system/obp-gateway]
  http:
    # Istio would retry twice, and a payment must not repeat.
    - retries: { attempts: 0 }
      route: [{ destination: { host: obp-api, port: { number: 8080 } } }]
