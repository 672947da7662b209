# Envoy in front of OBP, asking obp-limiter about every request. docs/envoy.md gives the reasons.
# To deploy it, change only the addresses in `clusters`.
admin:
  address: { socket_address: { address: 127.0.0.1, port_value: 9901 } }

overload_manager:
  resource_monitors:
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        max_active_downstream_connections: 50000

# The routes below need more than the default of 100.
layered_runtime:
  layers:
    - name: static
      static_layer: { re2.max_program_size.error_level: 1000 }

static_resources:
  listeners:
    - name: obp
      address: { socket_address: { address: 0.0.0.0, port_value: 8080 } }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: obp

                # Appends the peer to X-Forwarded-For, and strips a client's x-envoy-* orders, such as to retry.
                use_remote_address: true
                # The limiter and OBP then see one spelling of a path.
                normalize_path: true
                merge_slashes: true

                # OBP depends on the client's X-Request-ID and on the letter case of header names.
                generate_request_id: false
                preserve_external_request_id: true
                server_header_transformation: PASS_THROUGH
                http_protocol_options:
                  accept_http_10: true
                  default_host_for_http_10: obp
                  header_key_format: &keep_case
                    stateful_formatter:
                      name: preserve_case
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                        forward_reason_phrase: true
                        formatter_type_on_envoy_headers: PROPER_CASE

                # `obp-limiter replay` reads these lines.
                access_log:
                  - name: access
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          time: "%START_TIME%"
                          method: "%REQ(:METHOD)%"
                          path: "%DYNAMIC_METADATA(obp:path)%"
                          status: "%RESPONSE_CODE%"
                          flags: "%RESPONSE_FLAGS%"
                          duration_ms: "%DURATION%"
                          peer: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
                          forwarded_for: "%REQ(X-FORWARDED-FOR)%"
                          request_id: "%REQ(X-REQUEST-ID)%"
                          limiter: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz)%"

                request_headers_timeout: 60s
                stream_idle_timeout: 3600s

                route_config:
                  request_headers_to_remove: [x-real-ip, x-envoy-external-address]
                  virtual_hosts:
                    - name: obp
                      domains: ["*"]
                      # No route has a timeout, since a payment may be slow, or a retry policy, since it may not repeat.
                      routes:
                        # The limiter reads the body of these three alone. Waiting for a body would stall a stream.
                        - match: { path: /code.obp.grpc.signal.g1.SignalChannelsService/Publish, grpc: {} }
                          route: { cluster: obp_grpc, timeout: 0s }
                        - match: { safe_regex: { regex: "/my/logins/siwe|/obp/v[^/]+/users/verify-credentials" } }
                          route: { cluster: obp, timeout: 0s }

                        - match: { prefix: /code.obp.grpc., grpc: {} }
                          route: { cluster: obp_grpc, timeout: 0s, idle_timeout: 0s }
                          typed_per_filter_config: &without_body
                            envoy.filters.http.ext_authz:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              check_settings: { disable_request_body_buffering: true }

                        # OBP's rate-limit endpoints go by way of the limiter, which has the true limits and counters.
                        - match:
                            headers: [{ name: ":method", string_match: { exact: GET } }]
                            safe_regex:
                              regex: "/obp/v[0-9]+(\\.[0-9]+)*/(\
                                management/consumers/[^/]*(/consumer/(rate|call)-limits|/active-rate-limits(/[^/]*)?|/call-counters)?|\
                                management/(rate-limits|rate-limiter-config|ip-penalties)|\
                                consumers/current|my/consumers/[^/]*/usage|rate-limiting)"
                          route: &to_management { cluster: limiter_management, timeout: 0s }
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: POST } }]
                            safe_regex:
                              regex: "/obp/v[0-9]+(\\.[0-9]+)*/(\
                                management/consumers/[^/]*/consumer/rate-limits|management/ip-penalties|\
                                banks/[^/]*/api-products/[^/]*/subscriptions)"
                          route: *to_management
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: PUT } }]
                            safe_regex:
                              regex: "/obp/v[0-9]+(\\.[0-9]+)*/(\
                                management/consumers/[^/]*/consumer/(rate-limits/[^/]*|call-limits)|\
                                (management|my)/api-product-subscriptions/[^/]*/status)"
                          route: *to_management
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: DELETE } }]
                            safe_regex:
                              regex: "/obp/v[0-9]+(\\.[0-9]+)*/management/\
                                (consumers/[^/]*/consumer/rate-limits|ip-penalties|api-product-subscriptions)/[^/]*"
                          route: *to_management
                          typed_per_filter_config: *without_body

                        - match: { prefix: / }
                          route: { cluster: obp, timeout: 0s }
                          typed_per_filter_config: *without_body

                http_filters:
                  # The path for the access log: with no query or session, and only the first letter of a secret segment.
                  - name: envoy.filters.http.header_to_metadata
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
                      request_rules:
                        - header: ":path"
                          on_header_present:
                            metadata_namespace: obp
                            key: path
                            regex_value_rewrite:
                              pattern:
                                regex: '(?i)\?.*|;jsessionid=[^/?]*|(/(?:reset_password|validate_user|user-invitations|[a-z-]*consents)/[^/?])[^/?]*'
                              substitution: '\1'
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      failure_mode_allow: true
                      include_peer_certificate: true
                      with_request_body: { max_request_bytes: 262144, allow_partial_message: true, pack_as_bytes: true }
                      grpc_service:
                        # Node pays for each header of the call itself, and these tell the limiter nothing.
                        envoy_grpc: { cluster_name: limiter, authority: limiter, skip_envoy_headers: true }
                        # The limiter answers within 1.5 s, however slow Redis or OBP is.
                        timeout: 2s
                        # Only where the Check cannot have been counted. max_interval is also each try's timeout.
                        retry_policy:
                          retry_on: connect-failure,refused-stream
                          num_retries: 2
                          retry_back_off: { base_interval: 0.005s, max_interval: 2s }
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      suppress_envoy_headers: true

    # For probes and Prometheus. The rest of the admin interface, which can stop Envoy, stays on loopback.
    - name: stats
      address: { socket_address: { address: 0.0.0.0, port_value: 9902 } }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: stats
                route_config:
                  virtual_hosts:
                    - name: stats
                      domains: ["*"]
                      routes:
                        - { match: { path: /ready }, route: { cluster: admin } }
                        - { match: { path: /stats/prometheus }, route: { cluster: admin } }
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router }

  clusters:
    - name: limiter
      cluster_type: &dns
        name: envoy.clusters.dns
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
          dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: limiter
        endpoints:
          - lb_endpoints:
              # A name that resolves to every replica, such as a headless Service.
              - endpoint: { address: { socket_address: { address: obp-limiter, port_value: 50051 } } }
      connect_timeout: 0.5s
      typed_extension_protocol_options: &http2
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      # Past a circuit breaker a Check fails open. At the default of 1024, load alone would be a way round the limits.
      circuit_breakers: &out_of_reach
        thresholds:
          - { max_connections: 1000000, max_pending_requests: 1000000, max_requests: 1000000, max_retries: 1000000 }
      health_checks:
        - grpc_health_check: { authority: limiter }
          timeout: 2s
          interval: 1s
          no_traffic_interval: 1s
          unhealthy_threshold: 2
          healthy_threshold: 1
      # With no healthy replica, ask the others: one that is busy or still loading limits more than none does.
      common_lb_config: &ask_any_if_none_is_healthy { healthy_panic_threshold: { value: 1 } }

    - name: obp
      cluster_type: *dns
      load_assignment:
        cluster_name: obp
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: obp-api, port_value: 8080 } } }
      typed_extension_protocol_options: &http1
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          # Shorter than a server's own, so that no request is sent on a connection as it closes.
          common_http_protocol_options: { idle_timeout: 4s }
          explicit_http_config: { http_protocol_options: { header_key_format: *keep_case } }
      circuit_breakers: *out_of_reach

    - name: limiter_management
      cluster_type: *dns
      load_assignment:
        cluster_name: limiter_management
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: obp-limiter, port_value: 8081 } } }
      typed_extension_protocol_options: *http1
      health_checks:
        - http_health_check: { path: /readyz }
          timeout: 2s
          interval: 1s
          no_traffic_interval: 1s
          unhealthy_threshold: 2
          healthy_threshold: 1
      common_lb_config: *ask_any_if_none_is_healthy

    - name: obp_grpc
      cluster_type: *dns
      load_assignment:
        cluster_name: obp_grpc
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: obp-api, port_value: 50051 } } }
      typed_extension_protocol_options: *http2
      circuit_breakers: *out_of_reach

    - name: admin
      load_assignment:
        cluster_name: admin
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 9901 } } }
