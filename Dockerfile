FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /image/usr/local/bin/ ./cmd/reprieve
# The image has no shell to make folders with. SQLite spills large sorts to /tmp.
RUN install -d -m 1777 /image/tmp && mkdir /data

FROM scratch
COPY --from=build /image /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /data /data
COPY LICENSE /
USER 65532:65532
# A published port is beyond loopback, where the server insists on authentication.
ENV REPRIEVE_DATA=/data \
    REPRIEVE_LISTEN=0.0.0.0:8181 \
    REPRIEVE_AUTH=tokens
VOLUME /data
EXPOSE 8181
ENTRYPOINT ["/usr/local/bin/reprieve"]
CMD ["serve"]
