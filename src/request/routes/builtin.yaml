# The built-in routes. Those of `routes_file` come before these, and the first match wins.
routes:
  # OBP answers preflights before it does anything else.
  - { method: OPTIONS, path: "/**", exempt: true }

  # Self-service
  - { method: POST, path: "/obp/{version}/users", self_service: signup }
  - { method: POST, path: "/obp/{version}/users/email-validation", self_service: signup }
  - { method: POST, path: "/obp/{version}/banks/{bank}/user-invitations", self_service: signup }
  - { method: POST, path: "/obp/{version}/users/password-reset-url", self_service: password_reset }
  - { method: POST, path: "/obp/{version}/users/password", self_service: password_reset }
  - { method: POST, path: "/obp/{version}/consumer/consent-requests", self_service: consent_request }
  - { method: POST, path: "/obp/{version}/consumer/vrp-consent-requests", self_service: consent_request }
  - { method: POST, path: "/obp/{version}/dynamic-registration/consumers", self_service: consumer_registration }
  - { method: POST, path: "/obp/{version}/account/check/scheme/iban", self_service: lookup }

  # Signal channels. Over gRPC the channel is named in the body.
  - { method: POST, path: "/obp/{version}/signal-channels/{channel}/messages", self_service: signal_channel_create }
  - { method: DELETE, path: "/obp/{version}/signal-channels/{channel}", deletes_channel: true }
  - { method: POST, path: /code.obp.grpc.signal.g1.SignalChannelsService/Publish, self_service: signal_channel_create, exempt: true }

  # Logins
  - { method: POST, path: /my/logins/direct, auth: direct_login }
  - { method: POST, path: "/obp/{version}/my/logins/direct", auth: direct_login }
  - { method: POST, path: /my/logins/siwe, auth: siwe }
  - { method: POST, path: "/obp/{version}/users/verify-credentials", auth: verify_credentials }

  # Documentation has a scope in place of the quota.
  - { method: GET, path: "/obp/{version}/resource-docs/{of}/obp", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/resource-docs/{of}/swagger", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/resource-docs/{of}/openapi", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/resource-docs/{of}/openapi.yaml", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/banks/{bank}/resource-docs/{of}/obp", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/banks/{bank}/resource-docs/{of}/openapi", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/banks/{bank}/resource-docs/{of}/openapi.yaml", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/message-docs/{connector}", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/message-docs/{connector}/json-schema", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/message-docs/{connector}/swagger2.0", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/api/glossary", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/api/glossary/{title}", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/api/tags", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/api/versions", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/api/error-messages", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/api/popular-endpoints", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/endpoints/json-schema-validations", self_service: documentation, exempt: true }
  - { method: GET, path: "/obp/{version}/endpoints/authentication-type-validations", self_service: documentation, exempt: true }
  # OBP serves these under any prefix, such as OBPv6.0.0. So might a dynamic entity, hence no exemption.
  - { method: GET, path: "/obp/{prefix}/resource-docs/**", self_service: documentation }
  - { method: GET, path: "/obp/{prefix}/banks/{bank}/resource-docs/**", self_service: documentation }
  - { method: GET, path: "/obp/{prefix}/message-docs/**", self_service: documentation }

  # Outside OBP's quota
  - { method: GET, path: "/obp/{version}/root", exempt: true }
  - { method: GET, path: "/obp/{version}/well-known", exempt: true }
  - { method: GET, path: /, exempt: true }
  - { method: GET, path: /apps, exempt: true }
  - { method: GET, path: /alive, exempt: true }
  - { method: GET, path: /status, exempt: true }
  - { method: GET, path: /health, exempt: true }
  - { method: POST, path: /my/logins/siwe/challenge, exempt: true }
  - { method: POST, path: "/code.obp.grpc.ObpService/{method}", exempt: true }
  - { method: POST, path: "/code.obp.grpc.chat.g1.ChatStreamService/{method}", exempt: true }
  - { method: POST, path: "/code.obp.grpc.logcache.g1.LogCacheStreamService/{method}", exempt: true }
  - { method: POST, path: "/code.obp.grpc.metricsstream.g1.MetricsStreamService/{method}", exempt: true }
  - { method: POST, path: "/code.obp.grpc.signal.g1.SignalChannelsService/{method}", exempt: true }
