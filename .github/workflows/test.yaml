# Runs .ci/run for every push and pull request. For a tag, the release workflow calls it.
name: test

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0
  # Nothing is built a second time.
  CARGO_INCREMENTAL: 0

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        # .ci/api reads the last release's commit.
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version-file: bench/peer/go.mod, cache: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # Docker's build of containerd conflicts with Ubuntu's, which the nodes use.
      - run: sudo apt-get remove --yes containerd.io
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
