# kubectl apply --kustomize docker. docs/deployment.md says what to make first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/replicas.yaml
  - kubernetes/proxy.yaml
  - kubernetes/store.yaml
images:
  - {name: keepsight, newName: registry.example/keepsight, newTag: cuda}
configMapGenerator:
  - {name: keepsight-proxy, files: [haproxy.cfg]}
  - {name: keepsight-store, files: [valkey.sh]}
