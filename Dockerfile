FROM golang:1.26-bookworm AS build
WORKDIR /source
COPY . .
RUN CGO_ENABLED=0 go build -o /kermes-server ./cmd/kermes-server

FROM debian:bookworm-slim
# The user has the number of the official Redis image's, so that its volumes can be reused.
# redis-tools brings redis-cli, for probes.
RUN groupadd --system --gid 999 redis && useradd --system --uid 999 --gid redis redis \
	&& apt-get update && apt-get install -y --no-install-recommends redis-tools && rm -rf /var/lib/apt/lists/* \
	&& install -d -o redis -g redis /data \
	&& ln -s kermes-server /usr/local/bin/redis-server
COPY --from=build /kermes-server /source/cmd/kermes-server/packaging/docker-entrypoint /usr/local/bin/
USER 999:999
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["docker-entrypoint"]
CMD ["redis-server"]
