apiVersion: apps/v1
kind: Deployment
metadata:
  name: keepsight-store
spec:
  replicas: 1
  # Two at once would each hold some of the snapshots.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: keepsight-store}
  template:
    metadata:
      labels: {app: keepsight-store}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:9
          command: [sh, /etc/valkey/valkey.sh]
          env:
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: keepsight, key: store-password}
          ports:
            - {name: valkey, containerPort: 6379}
          resources:
            requests: {cpu: 250m, memory: 3Gi}
            limits: {memory: 3Gi}
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: valkey}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/valkey, readOnly: true}
      volumes:
        - name: config
          configMap: {name: keepsight-store}
---
apiVersion: v1
kind: Service
metadata:
  name: keepsight-store
spec:
  selector: {app: keepsight-store}
  ports:
    - {name: valkey, port: 6379}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: keepsight-store
spec:
  podSelector:
    matchLabels: {app: keepsight-store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: keepsight}
      ports:
        - port: 6379
