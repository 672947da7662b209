# Envoy in front of OBP, asking obp-limiter about every request. docs/envoy.md gives the reasons.
# To deploy it, change the addresses in `clusters`. If you set trust.certificate.peers, repeat them in `unproven_certificate`.
node: { id: obp-envoy, cluster: obp-envoy }

admin:
  address: { socket_address: { address: 127.0.0.1, port_value: 9901 } }

overload_manager:
  resource_monitors:
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        max_active_downstream_connections: 50000

layered_runtime:
  layers:
    # The routes below need more than the default of 100.
    - name: static
      static_layer: { re2.max_program_size.error_level: 1000, re2.max_program_size.warn_level: 1000 }
    # The limiter says whether it enforces, as `obp_limiter.enforcing`. While it cannot say, Envoy keeps its last answer.
    - name: limiter
      rtds_layer:
        name: obp-limiter
        rtds_config:
          resource_api_version: V3
          initial_fetch_timeout: 1s
          api_config_source:
            api_type: REST
            transport_api_version: V3
            cluster_names: [limiter_management]
            refresh_delay: 0.5s
            request_timeout: 10s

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
                  # Apache HttpClient 5.4 offers this upgrade by default, and Envoy would answer with a 403.
                  ignore_http_11_upgrade: [{ prefix: TLS/, ignore_case: true }]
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
                          correlation_id: "%RESP(CORRELATION-ID)%"
                          limiter: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz)%"

                request_headers_timeout: 60s
                stream_idle_timeout: 3600s

                # The answer to a call that is shed, in OBP's shape.
                local_reply_config:
                  mappers:
                    - filter:
                        extension_filter:
                          name: shed
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code_details == 'local_rate_limited'
                      body_format_override:
                        content_type: application/json
                        text_format_source:
                          inline_string: '{"code":503,"message":"OBP-50000: Unknown Error.: The rate limiter is overloaded. Try again."}'
                      headers_to_add:
                        - header: { key: Retry-After, value: "2" }
                        - header: { key: Correlation-Id, value: "%UNIQUE_ID%" }
                        - header: { key: Access-Control-Allow-Origin, value: "*" }

                route_config:
                  # ext_authz marks a call whose Check failed. A client cannot send the mark, and OBP does not get it.
                  internal_only_headers: [&unchecked x-envoy-auth-failure-mode-allowed]
                  request_headers_to_remove: [x-real-ip, x-envoy-external-address, *unchecked]
                  # OBP sends two, which Envoy would join into one that is invalid. Envoy then adds its own.
                  response_headers_to_remove: [date]
                  virtual_hosts:
                    - name: obp
                      domains: ["*"]
                      # No route has a timeout, since a payment may be slow, or a retry policy, since it may not repeat.
                      routes:
                        # The limiter reads the body of these three alone. Waiting for a body would stall a stream.
                        - match: { path: /code.obp.grpc.signal.g1.SignalChannelsService/Publish, grpc: {} }
                          route: { cluster: obp_grpc, timeout: 0s }
                          typed_per_filter_config:
                            envoy.filters.http.ext_authz:
                              "@type": &per_route type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              check_settings:
                                # OBP takes 65,536 characters, of up to 3 bytes each. The other fields get 1 KB.
                                with_request_body: { max_request_bytes: 197632, allow_partial_message: true, pack_as_bytes: true }
                        - match: { safe_regex: { regex: "(/my/logins/siwe|/[^/]+/v[^/]+/users/verify-credentials)([.;].*|/)?" } }
                          route: { cluster: obp, timeout: 0s }

                        - match: { prefix: /code.obp.grpc., grpc: {} }
                          route: { cluster: obp_grpc, timeout: 0s, idle_timeout: 0s }
                          typed_per_filter_config: &without_body
                            envoy.filters.http.ext_authz:
                              "@type": *per_route
                              check_settings: { disable_request_body_buffering: true }

                        # OBP's rate-limit endpoints go by way of the limiter, which has the true limits and counters.
                        # The first segment is OBP's apiPathZero, whatever that is. Reports and subscriptions go straight
                        # to OBP when there is no limiter. The retries last until the health checks have found that out.
                        - match:
                            headers: [{ name: ":method", string_match: { exact: GET } }]
                            safe_regex:
                              regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/(\
                                management/consumers/[^/]*(/consumer/(rate|call)-limits|/active-rate-limits(/[^/]*)?|/call-counters)?|\
                                management/(rate-limits|rate-limiter-config|ip-penalties)|\
                                consumers/current|my/consumers/[^/]*/usage|rate-limiting)"
                          route: &to_management_or_obp
                            cluster: limiter_management_or_obp
                            timeout: 0s
                            retry_policy:
                              retry_on: connect-failure
                              num_retries: 30
                              retry_back_off: { base_interval: 0.05s, max_interval: 0.5s }
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: POST } }]
                            safe_regex: { regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/banks/[^/]*/api-products/[^/]*/subscriptions" }
                          route: *to_management_or_obp
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: PUT } }]
                            safe_regex: { regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/(management|my)/api-product-subscriptions/[^/]*/status" }
                          route: *to_management_or_obp
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: DELETE } }]
                            safe_regex: { regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/management/api-product-subscriptions/[^/]*" }
                          route: *to_management_or_obp
                          typed_per_filter_config: *without_body

                        # Writes of records and penalties need the limiter: OBP alone could report a change that has no effect.
                        - match:
                            headers: [{ name: ":method", string_match: { exact: POST } }]
                            safe_regex: { regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/management/(consumers/[^/]*/consumer/rate-limits|ip-penalties)" }
                          route: &to_management { cluster: limiter_management, timeout: 0s }
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: PUT } }]
                            safe_regex: { regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/management/consumers/[^/]*/consumer/(rate-limits/[^/]*|call-limits)" }
                          route: *to_management
                          typed_per_filter_config: *without_body
                        - match:
                            headers: [{ name: ":method", string_match: { exact: DELETE } }]
                            safe_regex: { regex: "/[^/]+/v[0-9]+(\\.[0-9]+)*/management/(consumers/[^/]*/consumer/rate-limits|ip-penalties)/[^/]*" }
                          route: *to_management
                          typed_per_filter_config: *without_body

                        - match: { prefix: / }
                          route: { cluster: obp, timeout: 0s }
                          typed_per_filter_config: *without_body

                http_filters:
                  # The path for the access log: with no query or session, and only the first letter of a segment that
                  # is a secret, grants access or names a person.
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
                                regex: "(?i)\\?.*|;jsessionid=[^/?]*|\
                                  (/(?:reset_password|validate_user|user-invitations|oidc/clients|[a-z-]*consent[a-z-]*|\
                                  [a-z-]*authorisations|auth-context-updates|signing-baskets|users/email|username|provider-id)/[^/?])[^/?]*|\
                                  (/[^/?])[^/?]*(?:(?:@|%40)[^/?]*(/lock-status|/locks)?|(/lock-status|/locks))"
                              substitution: '\1\2\3\4'
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      failure_mode_allow: true
                      # `overload` and `unproven_certificate` read these two.
                      failure_mode_allow_header_add: true
                      emit_filter_state_stats: true
                      include_peer_certificate: true
                      # The limiter reads 4 KB of a login. One byte more tells it that the body is longer.
                      with_request_body: { max_request_bytes: 4097, allow_partial_message: true, pack_as_bytes: true }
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
                  # Only an outage fails open. A Check that was sent to a replica, or that waited a second for one, met a
                  # limiter that is there but overloaded. Such calls are served up to an allowance, and the rest are shed.
                  - name: overload
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
                      stat_prefix: overload
                      status: { code: ServiceUnavailable }
                      filter_enabled: { runtime_key: obp_limiter.enforcing, default_value: { numerator: 0 } }
                      filter_enforced: { default_value: { numerator: 100 } }
                      rate_limits:
                        - actions:
                            - request_headers: { header_name: *unchecked, descriptor_key: unchecked }
                            - extension:
                                name: envoy.rate_limit_descriptors.expr
                                typed_config:
                                  "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                                  descriptor_key: limiter
                                  text: >-
                                    filter_state['envoy.filters.http.ext_authz'].bytesSent > 0 ||
                                    filter_state['envoy.filters.http.ext_authz'].latency_us >= 1000000 ? 'overloaded' : 'absent'
                      descriptors:
                        - entries: [{ key: unchecked, value: "true" }, { key: limiter, value: overloaded }]
                          # The allowance of each Envoy: 200 calls a second, with a burst of 1,000.
                          token_bucket: { tokens_per_fill: 200, fill_interval: 1s, max_tokens: 1000 }
                      # For every other call. Envoy wants a bucket, so this one never empties.
                      token_bucket: { tokens_per_fill: 1000000000, fill_interval: 1s, max_tokens: 1000000000 }
                      always_consume_default_token_bucket: false
                  # The limiter removes a PSD2-CERT that comes with no proof. When it gave no answer, Envoy puts the
                  # certificate of the TLS handshake in the header's place, or removes the header if there was none.
                  - name: unproven_certificate
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
                      extension_config:
                        name: composite
                        typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.Composite }
                      xds_matcher:
                        matcher_list:
                          matchers:
                            - predicate:
                                and_matcher:
                                  predicate:
                                    - single_predicate:
                                        input:
                                          name: unchecked
                                          typed_config:
                                            "@type": &header type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                            header_name: *unchecked
                                        value_match: { exact: "true" }
                                    - single_predicate:
                                        input: { name: certificate, typed_config: { "@type": *header, header_name: psd2-cert } }
                                        value_match: { safe_regex: { google_re2: {}, regex: "(?s)\\C*" } }
                                    - not_matcher:
                                        single_predicate:
                                          input:
                                            name: peer
                                            typed_config:
                                              "@type": type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput
                                          custom_match:
                                            name: certificate_peers
                                            typed_config:
                                              "@type": type.googleapis.com/envoy.extensions.matching.input_matchers.ip.v3.Ip
                                              stat_prefix: certificate_peers
                                              # The limiter's trust.certificate.peers. This one matches nobody.
                                              cidr_ranges: [{ address_prefix: 0.0.0.0, prefix_len: 32 }]
                              on_match:
                                action:
                                  name: replace
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.ExecuteFilterAction
                                    sample_percent: { runtime_key: obp_limiter.enforcing, default_value: { numerator: 100 } }
                                    typed_config:
                                      name: replace
                                      typed_config:
                                        "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                                        mutations:
                                          request_mutations:
                                            - remove: psd2-cert
                                            - append: { header: { key: PSD2-CERT, value: "%DOWNSTREAM_PEER_CERT%" } }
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
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          # One connection to each replica, however many Checks wait. The replica can then drop a backlog whole.
          explicit_http_config: { http2_protocol_options: { max_concurrent_streams: 2147483647 } }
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
        # One healthy replica takes all of `limiter_management_or_obp`. By default OBP would get a share of it.
        policy: { overprovisioning_factor: 100000 }
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: obp-limiter, port_value: 8081 } } }
      connect_timeout: 1s
      typed_extension_protocol_options: *http1
      # The limiter gives each address its share. One bound for all would let a stranger shut out the administrators.
      circuit_breakers: *out_of_reach
      health_checks:
        - http_health_check: { path: /readyz }
          timeout: 2s
          interval: 1s
          no_traffic_interval: 1s
          unhealthy_threshold: 2
          healthy_threshold: 1
      common_lb_config: *ask_any_if_none_is_healthy

    # The first of these that has a healthy host.
    - name: limiter_management_or_obp
      lb_policy: CLUSTER_PROVIDED
      cluster_type:
        name: envoy.clusters.aggregate
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
          clusters: [limiter_management, obp]
      circuit_breakers: *out_of_reach

    - name: obp_grpc
      cluster_type: *dns
      load_assignment:
        cluster_name: obp_grpc
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: obp-api, port_value: 50051 } } }
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      circuit_breakers: *out_of_reach

    - name: admin
      load_assignment:
        cluster_name: admin
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 9901 } } }
