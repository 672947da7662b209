# From the project's root: docker build --file deploy/Dockerfile --tag obp-limiter:0.1.0 .
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json buf.gen.yaml build.js ./
COPY proto proto
COPY src src
RUN npm run prepare && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/proto proto
COPY --from=build /app/src/request/routes/builtin.yaml src/request/routes/
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/obp-limiter
# V8 would size its young generation by the memory limit. Smaller costs CPU, and larger only memory.
ENV NODE_OPTIONS=--max-semi-space-size=16
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 50051 8081 9090
ENTRYPOINT ["obp-limiter"]
CMD ["serve", "--config", "/etc/obp-limiter/limiter.yaml"]
