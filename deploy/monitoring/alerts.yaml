# Prometheus rules. With the Prometheus Operator, this is the `spec` of a PrometheusRule.
# They suit a scrape interval of up to a minute. Each `runbook` is a page of this project.
groups:
  - name: obp-limiter
    rules:
      - alert: ObpLimiterFailingOpen
        expr: sum by (cause) (rate(obp_limiter_fail_opens_total[3m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Calls are being served unchecked ({{ $labels.cause }})
          description: Run `obp-limiter status`, and look for outage_began in the log.
          runbook: docs/alerts.md#obplimiterfailingopen

      - alert: ObpLimiterUnreachable
        expr: sum(rate(envoy_http_ext_authz_failure_mode_allowed[3m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Envoy gets no answer from the limiter, and serves calls unchecked
          description: The replicas are down, overloaded or cannot be reached.
          runbook: docs/alerts.md#obplimiterunreachable

      - alert: ObpLimiterShedding
        expr: sum(rate(envoy_http_local_rate_limit_enforced{envoy_local_http_ratelimit_prefix="overload"}[3m])) > 0
        labels: { severity: critical }
        annotations:
          summary: The limiter is overloaded, and Envoy answers calls with 503
          description: Add replicas, and look for a flood with `obp-limiter top`.
          runbook: docs/alerts.md#obplimitershedding

      - alert: ObpLimiterRedisDataLost
        expr: sum(increase(obp_limiter_redis_data_losses_total[30m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Redis was found emptied
          description: Every counter began again at zero. Find out why, and run `obp-limiter doctor`.
          runbook: docs/alerts.md#obplimiterredisdatalost

      - alert: ObpLimiterAbsent
        expr: absent(obp_limiter_records_age_seconds)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of the limiter is being scraped
          description: While this lasts, the other alerts cannot fire.
          runbook: docs/alerts.md#obplimiterabsent

      - alert: ObpLimiterUntrustedBalancer
        expr: max(obp_limiter_private_address_share) > 0.5
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Most calls come from one private address
          description: If that is a balancer or a portal, all its clients share one address's limits. Add it to trust.proxy.peers; `obp-limiter top` names it.
          runbook: docs/alerts.md#obplimiteruntrustedbalancer

      - alert: ObpLimiterPartFailing
        expr: max by (part) (obp_limiter_outage) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A part that the limiter needs is failing ({{ $labels.part }})
          description: Run `obp-limiter status` for the cause.
          runbook: docs/alerts.md#obplimiterpartfailing

      - alert: ObpLimiterRecordsStale
        expr: max(obp_limiter_records_age_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica's records are not following MongoDB
          description: The last records stay in force, so new limits and suspensions are not.
          runbook: docs/alerts.md#obplimiterrecordsstale

      - alert: ObpLimiterMirrorStale
        expr: min(obp_limiter_mirror_age_seconds) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: OBP's records are not being mirrored
          description: Run `obp-limiter doctor`. Raise this threshold if obp.sync.interval_seconds is above 900.
          runbook: docs/alerts.md#obplimitermirrorstale

      - alert: ObpLimiterUnnamedCalls
        expr: sum by (cause) (rate(obp_limiter_unnamed_calls_total[15m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: OBP will not name the Consumer of some calls ({{ $labels.cause }})
          description: Their own limits do not apply. If they lack the Scope, run `obp-limiter obp prepare`.
          runbook: docs/alerts.md#obplimiterunnamedcalls

      - alert: ObpLimiterUsageLost
        expr: sum(increase(obp_limiter_usage_lost_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Some calls could not be added to the usage history
          description: The totals for this time are too low. Run `obp-limiter status`, and look at MongoDB.
          runbook: docs/alerts.md#obplimiterusagelost

      - alert: ObpLimiterReloadFailing
        expr: max(obp_limiter_reload_failing) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The settings or routes on disk are invalid
          description: The last good ones stay in force, but a replica that restarts will not start. Look for reload_failed in the log.
          runbook: docs/alerts.md#obplimiterreloadfailing

      - alert: ObpLimiterSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(obp_limiter_check_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One Check in a hundred takes over 100 ms
          description: Look at the latency of Redis, the look-ups at OBP, and the CPU of the replicas.
          runbook: docs/alerts.md#obplimiterslow
