FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && hack/rootfs target/release/sparkwarden /rootfs

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/usr/local/bin/sparkwarden"]
