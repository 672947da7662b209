apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [limiter.yaml, envoy.yaml, ../../../envoy]

# Its name holds a hash of the files. An edit is then a rollout, which stops at a bad file and can be undone.
configMapGenerator:
  - name: obp-limiter
    files: [settings/limiter.yaml, settings/routes.yaml]

images:
  - { name: obp-limiter, newName: obp-limiter, newTag: 0.1.0 } # where you pushed deploy/Dockerfile's image
