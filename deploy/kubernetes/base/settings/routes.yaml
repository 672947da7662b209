# These come before the built-in routes; see docs/routes.md. For example:
#   - { method: POST, path: "/obp/{version}/banks/{bank}/applications", self_service: application }
routes: []
