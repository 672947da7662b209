# TLS on both sides of Envoy. Merge each part into envoy.yaml as a `transport_socket`; docs/tls.md has the rest.
# Envoy reads these files once, so restart it after a renewal.

# From clients: beside `filters`, in the filter chain of the listener `obp`. For client certificates, see mutual-tls.yaml.
from_clients:
  name: envoy.transport_sockets.tls
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
    common_tls_context:
      # gRPC clients need h2 here too. It puts header names into lower case, which some builds of OBP do not read.
      alpn_protocols: [http/1.1]
      tls_certificates:
        - certificate_chain: { filename: /etc/envoy/tls/server.crt }
          private_key: { filename: /etc/envoy/tls/server.key }

# To the limiter, mutually: in the clusters `limiter` and `limiter_management`.
to_limiter:
  name: envoy.transport_sockets.tls
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    sni: obp-limiter
    common_tls_context:
      # The gRPC listener needs h2 to be offered, which Envoy's health checks do only when told to.
      alpn_protocols: [h2, http/1.1]
      tls_params: { tls_maximum_protocol_version: TLSv1_3 }
      tls_certificates:
        - certificate_chain: { filename: /etc/envoy/tls/client.crt }
          private_key: { filename: /etc/envoy/tls/client.key }
      validation_context:
        trusted_ca: { filename: /etc/envoy/tls/limiter-ca.crt }
        # Without a name to match, Envoy accepts any certificate of that authority.
        match_typed_subject_alt_names: [{ san_type: DNS, matcher: { exact: obp-limiter } }]

# To OBP: in the clusters `obp` and `obp_grpc`.
to_obp:
  name: envoy.transport_sockets.tls
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    sni: obp-api
    common_tls_context:
      tls_params: { tls_maximum_protocol_version: TLSv1_3 }
      validation_context:
        trusted_ca: { filename: /etc/envoy/tls/obp-ca.crt }
        match_typed_subject_alt_names: [{ san_type: DNS, matcher: { exact: obp-api } }]
