# The limiter behind an Istio gateway that serves OBP alone, for a limiter in the namespace obp. docs/envoy.md says what this lacks.
# Merge the first part into your installation. Its path normalisation holds for the whole mesh.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    # This keeps %2F, which OBP's paths can hold. DECODE_AND_MERGE_SLASHES would not.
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
      headers:
        # Or a client's own would reach OBP while the limiter is down. Leave this out if you set trust.certificate.peers.
        request: { remove: [psd2-cert] }
        # OBP sends two, which Envoy would join into one that is invalid. Envoy then adds its own.
        response: { remove: [date] }
---
# Apache HttpClient 5.4 offers an upgrade to TLS by default, and Envoy would answer with a 403.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: { name: obp-ignore-tls-upgrade, namespace: istio-system }
spec:
  workloadSelector: { labels: { istio: obp-gateway } }
  configPatches:
    - applyTo: NETWORK_FILTER
      match:
        context: GATEWAY
        listener: { filterChain: { filter: { name: envoy.filters.network.http_connection_manager } } }
      patch:
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            http_protocol_options: { ignore_http_11_upgrade: [{ prefix: TLS/ }] }
