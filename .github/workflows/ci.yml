# Each job is one command that also runs on a developer's machine.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/run
          - .ci/aarch64 libraries
          - .ci/aarch64 demo
          - .ci/macos
          - .ci/sanitizers address
          - .ci/sanitizers thread
          - .ci/package
          - .ci/install
    env:
      CARGO_TERM_COLOR: always
      # Pinned, so that a new Clippy lint does not fail an unrelated change.
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v4
        with:
          # Cargo fetches from the checkout by git URL, which takes its whole history.
          fetch-depth: 0
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: ${{ matrix.command }}
