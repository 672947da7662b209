# A first deployment: the limiter counts and reports, and OBP goes on limiting. To enforce, apply ../base instead.
# The variable overrides any `mode` in the settings file.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: { kind: Deployment, name: obp-limiter }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: LIMITER_MODE, value: shadow } }
