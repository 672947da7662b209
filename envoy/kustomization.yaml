# Envoy's files as a ConfigMap, for deploy/kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: obp-envoy
    files: [envoy.yaml, drain.sh]
