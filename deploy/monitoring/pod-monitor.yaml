# For the Prometheus Operator. It finds the limiter in its own pods and in Envoy's.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: { name: obp-limiter }
spec:
  selector:
    matchExpressions: [{ key: app.kubernetes.io/name, operator: In, values: [obp-limiter, obp-envoy] }]
  podMetricsEndpoints:
    - { port: metrics }
    - { port: stats, path: /stats/prometheus }
