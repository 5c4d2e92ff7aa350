# A tag such as v0.2.0 publishes the image and the chart to the repository's registry, and binaries to its releases.
name: release
on:
  push:
    tags: ["v*"]
permissions: {}
defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: Check that the tag, the crate and the chart agree
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/sparkwarden/Chart.yaml
          grep -Fx "appVersion: $version" charts/sparkwarden/Chart.yaml
          printf '%s\n' "version=$version" "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  binary:
    needs: version
    strategy:
      matrix:
        # The oldest runners, so that the binaries ask for an old C library.
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-14, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read}
    env:
      ARCHIVE: sparkwarden-${{ needs.version.outputs.version }}-${{ matrix.platform }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked
          mkdir archive
          cp target/release/sparkwarden LICENSE archive
          ln -s sparkwarden archive/kubectl-sparkwarden
          tar -czf "$ARCHIVE" -C archive sparkwarden kubectl-sparkwarden LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}

  image:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    env:
      IMAGE: ${{ needs.version.outputs.registry }}/sparkwarden:${{ needs.version.outputs.version }}-${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [version, binary, image]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ needs.version.outputs.registry }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Join the images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$REGISTRY/sparkwarden:$VERSION" "$REGISTRY/sparkwarden:$VERSION"-{amd64,arm64}
      - name: Push a chart that names that image
        run: |
          sed -i -e '/# No image is published yet/d' \
            -e "s|^  repository: sparkwarden$|  repository: $REGISTRY/sparkwarden|" charts/sparkwarden/values.yaml
          helm package charts/sparkwarden --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/sparkwarden-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Make the release
        working-directory: dist
        run: |
          sha256sum sparkwarden-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes sparkwarden-* SHA256SUMS
