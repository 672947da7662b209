apiVersion: apps/v1
kind: Deployment
metadata: { name: obp-limiter }
spec:
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 50% }
  selector: { matchLabels: { app.kubernetes.io/name: obp-limiter } }
  template:
    metadata:
      labels: { app.kubernetes.io/name: obp-limiter }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9090" }
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: obp-limiter } }
      containers:
        - name: limiter
          image: obp-limiter
          args: [serve, --config, /etc/obp-limiter/limiter.yaml]
          env:
            - { name: LIMITER_REDIS_URL_FILE, value: /etc/obp-limiter-secret/redis-url }
            - { name: LIMITER_MONGODB_URL_FILE, value: /etc/obp-limiter-secret/mongodb-url }
            - { name: LIMITER_OBP_SYNC_PASSWORD_FILE, value: /etc/obp-limiter-secret/sync-password }
            - { name: LIMITER_OBP_SYNC_CONSUMER_KEY_FILE, value: /etc/obp-limiter-secret/sync-consumer-key }
            - name: LIMITER_OBP_SYNC_USERNAME
              valueFrom: { secretKeyRef: { name: obp-limiter, key: sync-username } }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: management, containerPort: 8081 }
            - { name: metrics, containerPort: 9090 }
          # Envoy must find the pod's successor before it goes: DNS may cache for 30 s, and Envoy asks every 5.
          lifecycle:
            preStop: { exec: { command: [sleep, "35"] } }
          startupProbe:
            httpGet: { path: /readyz, port: 9090 }
            periodSeconds: 2
            failureThreshold: 300
          # Patient, since taking a busy replica away only adds to the others' load.
          readinessProbe:
            httpGet: { path: /readyz, port: 9090 }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: 9090 }
            timeoutSeconds: 5
            failureThreshold: 6
          # A replica uses one core. It has no CPU limit, since throttling would stall every Check.
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/obp-limiter, readOnly: true }
            - { name: secret, mountPath: /etc/obp-limiter-secret, readOnly: true }
      volumes:
        - { name: settings, configMap: { name: obp-limiter } }
        - { name: secret, secret: { secretName: obp-limiter } }
---
apiVersion: v1
kind: Service
metadata: { name: obp-limiter }
spec:
  # Headless, so that Envoy sees each replica, checks its health and spreads the calls.
  clusterIP: None
  selector: { app.kubernetes.io/name: obp-limiter }
  ports:
    - { name: grpc, port: 50051, appProtocol: grpc }
    - { name: management, port: 8081, appProtocol: http }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: obp-limiter }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: obp-limiter } }
  policyTypes: [Ingress]
  ingress:
    # These two believe the client address that they are given.
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: obp-envoy } } }]
      ports: [{ port: 50051 }, { port: 8081 }]
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
      ports: [{ port: 9090 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: obp-limiter }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: obp-limiter } }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: obp-limiter }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: obp-limiter }
  minReplicas: 3
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 50 } }
