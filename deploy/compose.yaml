# Envoy, the limiter and its stores, before an OBP on port 8080 of the host. Call it at http://127.0.0.1:8000.
#   SYNC_USERNAME=... SYNC_PASSWORD=... SYNC_CONSUMER_KEY=... docker compose --file deploy/compose.yaml up
name: obp-limiter

x-obp: &obp-on-the-host
  extra_hosts: ["obp-api:host-gateway"]

services:
  envoy:
    <<: *obp-on-the-host
    image: envoyproxy/envoy:v1.40.2
    volumes: ["../envoy/envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    ports: ["127.0.0.1:8000:8080"]
    depends_on: { obp-limiter: { condition: service_healthy } }

  obp-limiter:
    <<: *obp-on-the-host
    build: { context: .., dockerfile: deploy/Dockerfile }
    read_only: true
    volumes: ["./kubernetes/base/settings:/etc/obp-limiter:ro"]
    environment:
      LIMITER_REDIS_URL: redis://redis:6379
      LIMITER_MONGODB_URL: mongodb://mongo:27017/limiter
      LIMITER_OBP_SYNC_USERNAME: ${SYNC_USERNAME:?name an OBP user with the Role CanReadCallLimits}
      LIMITER_OBP_SYNC_PASSWORD: ${SYNC_PASSWORD:?give that user's password}
      LIMITER_OBP_SYNC_CONSUMER_KEY: ${SYNC_CONSUMER_KEY:?give a Consumer key to log in with}
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9090/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 5s
      start_period: 60s
    stop_grace_period: 15s
    depends_on: [redis, mongo]

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]

  mongo:
    image: mongo:8
    volumes: ["mongo:/data/db"]

volumes: { redis: {}, mongo: {} }
