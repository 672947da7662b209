version: v2
clean: true
inputs:
  - directory: bench/proto
plugins:
  - local: protoc-gen-es
    out: bench/gen
    opt: [target=ts, import_extension=js]
