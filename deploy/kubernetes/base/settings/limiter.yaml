# docs/settings.md has every setting. The URLs of the stores and the sync credential come from the Secret.
obp.url: http://obp-api:8080

# Right for a balancer that keeps the client's address. For one that does not, or an ingress, see docs/client-address.md.
trust.proxy.enabled: false

routes_file: routes.yaml

grpc.listen: 0.0.0.0:50051
management.listen: 0.0.0.0:8081
metrics.listen: 0.0.0.0:9090
