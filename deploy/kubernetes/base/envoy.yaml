apiVersion: apps/v1
kind: Deployment
metadata: { name: obp-envoy }
spec:
  minReadySeconds: 15
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 50% }
  selector: { matchLabels: { app.kubernetes.io/name: obp-envoy } }
  template:
    metadata:
      labels: { app.kubernetes.io/name: obp-envoy }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9902", prometheus.io/path: /stats/prometheus }
    spec:
      # The balancer's 15 s in drain.sh, and then the slowest request that is to finish.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        runAsGroup: 101
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: obp-envoy } }
      containers:
        - name: envoy
          image: envoyproxy/envoy:v1.40.2
          command: [envoy]
          args: [--config-path, /etc/envoy/envoy.yaml, --concurrency, "2", --disable-hot-restart, --drain-strategy, immediate]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: stats, containerPort: 9902 }
          lifecycle:
            preStop: { exec: { command: [bash, /etc/envoy/drain.sh] } }
          startupProbe:
            httpGet: { path: /ready, port: 9902 }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /ready, port: 9902 }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: { port: 9902 }
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: envoy, mountPath: /etc/envoy, readOnly: true }
      volumes:
        - { name: envoy, configMap: { name: obp-envoy } }
---
apiVersion: v1
kind: Service
metadata: { name: obp-envoy }
spec:
  # Usually public, unless you add your cloud's annotation for an internal one.
  type: LoadBalancer
  # Otherwise a node's address takes the place of the client's.
  externalTrafficPolicy: Local
  selector: { app.kubernetes.io/name: obp-envoy }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: obp-envoy }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: obp-envoy } }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8080 }]
    # 9090 is the limiter's, when it is Envoy's sidecar.
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
      ports: [{ port: 9902 }, { port: 9090 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: obp-envoy }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: obp-envoy } }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: obp-envoy }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: obp-envoy }
  minReplicas: 3
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 50 } }
