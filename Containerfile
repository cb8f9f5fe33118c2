# The evenkeel binary, linked statically, for the sidecar and the monitor.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --config .cargo/static.toml --profile dist --bin evenkeel \
    && install -D --strip target/*/dist/evenkeel /image/evenkeel \
    # The monitor needs these for a webhook with no caBundle.
    && cp --dereference --parents /etc/ssl/certs/ca-certificates.crt /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/evenkeel"]
