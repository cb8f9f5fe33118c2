# A tag such as v1.2.3 makes a draft release. Each step that does real work is a script in release/.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  build:
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - run: release/version "$GITHUB_REF_NAME"
      - run: release/build ${{ matrix.platform }} binaries
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: binaries
          if-no-files-found: error

  draft:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      # To sign as this workflow.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/download-artifact@v5
        with: {path: binaries, merge-multiple: true}
      - run: release/assemble binaries out "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: release/sign out
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes out/*
        env:
          GH_TOKEN: ${{ github.token }}
