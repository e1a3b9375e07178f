apiVersion: apps/v1
kind: Deployment
metadata:
  name: keepsight
spec:
  replicas: 2
  # A new pod may need the GPU that the old one holds, so one stops before the next starts.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  # Time for the proxy to find a new pod before the next one drains.
  minReadySeconds: 10
  selector:
    matchLabels: {app: keepsight}
  template:
    metadata:
      labels: {app: keepsight}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8050"}
    spec:
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      # Service links are variables named KEEPSIGHT_*, like the server's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: keepsight}
      containers:
        - name: keepsight
          image: keepsight
          env:
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: keepsight, key: store-password}
            - {name: KEEPSIGHT_STORE, value: "valkey://:$(STORE_PASSWORD)@keepsight-store:6379"}
            - {name: KEEPSIGHT_TOKEN_FILE, value: /run/keepsight/tokens}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8050}
          resources:
            # Room for two workers at max_worker_mb, and for max_buffered_mb.
            requests: {cpu: "4", memory: 14Gi}
            limits: {cpu: "8", memory: 14Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tokens, mountPath: /run/keepsight, readOnly: true}
      volumes:
        - name: tokens
          secret:
            secretName: keepsight
            defaultMode: 0440
            items: [{key: tokens, path: tokens}]
---
# One DNS record for each pod. The proxy checks readiness itself, and sooner.
apiVersion: v1
kind: Service
metadata:
  name: keepsight-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: keepsight}
  ports:
    - {name: grpc, port: 50051}
    - {name: http, port: 8050}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keepsight
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: keepsight}
