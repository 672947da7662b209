# Mutual TLS for Berlin Group clients. Merge each part into the listener of envoy.yaml; docs/berlin-group.md says how.

# Beside `filters`, in the filter chain.
transport_socket:
  name: envoy.transport_sockets.tls
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
    # False also lets in clients with no certificate. One that is presented is always verified.
    require_client_certificate: true
    common_tls_context:
      # No h2: it would put header names into lower case, which some builds of OBP do not read.
      alpn_protocols: [http/1.1]
      tls_certificates:
        - certificate_chain: { filename: /etc/envoy/tls/server.crt }
          private_key: { filename: /etc/envoy/tls/server.key }
      validation_context:
        trusted_ca: { filename: /etc/envoy/tls/client-ca.crt }

# In the connection manager's `typed_config`. It runs before the limiter is asked, and also when that fails open.
early_header_mutation_extensions:
  - name: psd2_cert
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
      mutations:
        - remove: psd2-cert
        - append:
            header: { key: PSD2-CERT, value: "%DOWNSTREAM_PEER_CERT%" }
            append_action: OVERWRITE_IF_EXISTS_OR_ADD
