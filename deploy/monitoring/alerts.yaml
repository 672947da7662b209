# Prometheus rules. With the Prometheus Operator, this is the `spec` of a PrometheusRule.
groups:
  - name: obp-limiter
    rules:
      - alert: ObpLimiterFailingOpen
        expr: sum by (cause) (rate(obp_limiter_fail_opens_total[1m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Calls are being served unchecked ({{ $labels.cause }})
          description: Run `obp-limiter status`, and look for outage_began in the log.

      - alert: ObpLimiterUnreachable
        expr: sum(rate(envoy_http_ext_authz_failure_mode_allowed[1m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Envoy gets no answer from the limiter, and serves calls unchecked
          description: The replicas are down, overloaded or cannot be reached.

      - alert: ObpLimiterAbsent
        expr: absent(obp_limiter_records_age_seconds)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of the limiter is being scraped
          description: While this lasts, the other alerts cannot fire.

      - alert: ObpLimiterUntrustedBalancer
        expr: max(obp_limiter_private_address_share) > 0.5
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Most calls come from one private address
          description: If that is a balancer or a portal, all its clients share one address's limits. Add it to trust.proxy.peers; `obp-limiter top` names it.

      - alert: ObpLimiterPartFailing
        expr: max by (part) (obp_limiter_outage) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A part that the limiter needs is failing ({{ $labels.part }})
          description: Run `obp-limiter status` for the cause.

      - alert: ObpLimiterRecordsStale
        expr: max(obp_limiter_records_age_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica's records are not following MongoDB
          description: The last records stay in force, so new limits and suspensions are not.

      - alert: ObpLimiterMirrorStale
        expr: min(obp_limiter_mirror_age_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: OBP's records are not being mirrored
          description: Run `obp-limiter doctor`. Raise this threshold if obp.sync.interval_seconds is above 150.

      - alert: ObpLimiterReloadFailing
        expr: max(obp_limiter_reload_failing) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The settings or routes on disk are invalid
          description: The last good ones stay in force, but a replica that restarts will not start. Look for reload_failed in the log.

      - alert: ObpLimiterSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(obp_limiter_check_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One Check in a hundred takes over 100 ms
          description: Look at the latency of Redis, the look-ups at OBP, and the CPU of the replicas.
