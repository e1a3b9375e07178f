apiVersion: apps/v1
kind: Deployment
metadata:
  name: keepsight-proxy
spec:
  replicas: 2
  selector:
    matchLabels: {app: keepsight-proxy}
  template:
    metadata:
      labels: {app: keepsight-proxy}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8404"}
    spec:
      # Streams never end by themselves, so a longer wait gains nothing. Their clients resume through the other proxy.
      terminationGracePeriodSeconds: 5
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: haproxy
          image: haproxy:2.6
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: REPLICAS, value: "keepsight-replicas.$(NAMESPACE).svc.cluster.local"}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: status, containerPort: 8404}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          readinessProbe:
            httpGet: {path: /healthz, port: status}
          livenessProbe:
            httpGet: {path: /healthz, port: status}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}
      volumes:
        - name: config
          configMap: {name: keepsight-proxy}
---
# What clients connect to. It is reached only from inside the cluster until you publish it.
apiVersion: v1
kind: Service
metadata:
  name: keepsight
spec:
  selector: {app: keepsight-proxy}
  # Two proxies may number the replicas differently, and so hash a session to different ones.
  sessionAffinity: ClientIP
  ports:
    - {name: grpc, port: 50051}
