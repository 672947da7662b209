# The limiter behind Envoy Gateway, for a Gateway named obp. docs/envoy.md says what this lacks.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: { name: obp-api }
spec:
  parentRefs: [{ name: obp }]
  rules:
    # A payment may take longer than Envoy's 15 s.
    - timeouts: { request: 0s }
      backendRefs: [{ name: obp-api, port: 8080 }]
      # OBP sends two, which Envoy would join into one that is invalid. Envoy then adds its own.
      filters: [{ type: ResponseHeaderModifier, responseHeaderModifier: { remove: [Date] } }]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata: { name: obp }
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: Gateway, name: obp }]
  headers:
    # OBP depends on the client's X-Request-ID.
    requestID: Preserve
    withUnderscoresAction: Allow
    # Or a client's own would reach OBP while the limiter is down. Leave this out if you set trust.certificate.peers.
    earlyRequestHeaders: { remove: [PSD2-CERT] }
  http1:
    # OBP depends on the letter case of header names.
    preserveHeaderCase: true
    # Apache HttpClient 5.4 offers this upgrade by default, and Envoy would answer with a 403.
    ignoredUpgradeTypes: [{ type: Prefix, value: TLS/ }]
  # OBP's paths can hold %2F, as in a provider's URL. The default is to redirect them.
  path: { escapedSlashesAction: KeepUnchanged }
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: { name: obp-limiter }
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: HTTPRoute, name: obp-api }]
  extAuth:
    # The defaults are to wait ten seconds, and then to refuse.
    timeout: 2s
    failOpen: true
    grpc:
      backendRefs: [{ name: obp-limiter, port: 50051 }]
      backendSettings:
        # At the default of 1,024, load alone would be a way round the limits.
        circuitBreaker: { maxConnections: 1000000, maxPendingRequests: 1000000, maxParallelRequests: 1000000 }
        # Only where the Check cannot have been counted. maxInterval is also each try's timeout.
        retry:
          numRetries: 2
          retryOn: { triggers: [connect-failure, refused-stream] }
          perRetry: { backOff: { baseInterval: 5ms, maxInterval: 2s } }
