#!/usr/bin/env bash
# Run before Envoy is stopped: on SIGTERM it drops the requests in flight. Envoy's image has bash, but no curl.
set -euo pipefail

admin() {
  exec 3<>"/dev/tcp/127.0.0.1/${ADMIN_PORT:-9901}"
  printf '%s HTTP/1.1\r\nHost: admin\r\nContent-Length: 0\r\nConnection: close\r\n\r\n' "$1" >&3
  cat <&3
}

# Fails /ready and asks clients to reconnect, but goes on serving while the balancer notices.
admin 'POST /healthcheck/fail' >/dev/null
admin 'POST /drain_listeners?graceful&skip_exit' >/dev/null
sleep "${BALANCER_SECONDS:-15}"

while [[ "$(admin 'GET /stats?filter=^http.obp.downstream_rq_active$')" =~ active:\ [1-9] ]]; do
  sleep 0.2
done
