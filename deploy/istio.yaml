# The limiter behind Istio's ingress gateway, for a limiter in the namespace obp. docs/envoy.md says what this lacks.
# Merge the first part into your installation.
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
  selector: { matchLabels: { istio: ingressgateway } }
  action: CUSTOM
  provider: { name: obp-limiter }
  # Every call through this gateway. A rule by host would let a call past that spelt the host another way.
  rules: [{}]
