# The evenkeel binary and the libraries that it links, for the sidecar and the monitor.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --profile dist --path crates/evenkeel-cli --root /built \
    && strip /built/bin/evenkeel \
    && install -D /built/bin/evenkeel /image/evenkeel \
    && ldd /image/evenkeel | grep -o '/[^ ]*' | xargs cp --dereference --parents -t /image \
    # The monitor needs these for a webhook with no caBundle.
    && cp --dereference --parents /etc/ssl/certs/ca-certificates.crt /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/evenkeel"]
