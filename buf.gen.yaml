version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
  # Static code for Check, which costs half of what the descriptor-driven code above does.
  - local: protoc-gen-ts_proto
    out: src/gen/static
    types: [envoy.service.auth.v3.CheckRequest, envoy.service.auth.v3.CheckResponse]
    opt: [importSuffix=.js, outputServices=false, outputJsonMethods=false, outputPartialMethods=false, exportCommonSymbols=false]
