# OpenTelemetry traces from Envoy, over OTLP. Merge each part into envoy.yaml; docs/envoy.md has the rest.

# In the `typed_config` of the connection manager of the listener `obp`, beside `stat_prefix`.
connection_manager:
  # Or Envoy would sample by the client's X-Request-ID, and write its decision into it.
  request_id_extension:
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.request_id.uuid.v3.UuidRequestIdConfig
      use_request_id_for_trace_sampling: false
      pack_trace_reason: false
  tracing:
    # Envoy's own http.url has the whole path and the query. The access log's path, which has no secrets, replaces it.
    max_path_tag_length: 1
    custom_tags:
      - tag: http.url
        metadata: { kind: { request: {} }, metadata_key: { key: obp, path: [{ key: path }] } }
    provider:
      name: envoy.tracers.opentelemetry
      typed_config:
        "@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig
        service_name: obp-envoy
        # One trace in a hundred. It does not follow the client's own choice, since anyone can send a traceparent.
        sampler:
          name: envoy.tracers.opentelemetry.samplers.trace_id_ratio_based
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.tracers.opentelemetry.samplers.v3.TraceIdRatioBasedSamplerConfig
            sampling_percentage: { numerator: 1, denominator: HUNDRED }
        http_service:
          http_uri: { uri: "http://otel-collector:4318/v1/traces", cluster: otel_collector, timeout: 5s }

# One more entry of `clusters`.
cluster:
  name: otel_collector
  cluster_type:
    name: envoy.clusters.dns
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
      dns_lookup_family: V4_PREFERRED
  load_assignment:
    cluster_name: otel_collector
    endpoints:
      - lb_endpoints:
          - endpoint: { address: { socket_address: { address: otel-collector, port_value: 4318 } } }
