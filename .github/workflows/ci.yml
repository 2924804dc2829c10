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

env:
  CARGO_TERM_COLOR: always
  # Pinned, so that a new Clippy lint does not fail an unrelated change.
  RUSTUP_TOOLCHAIN: 1.95.0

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
          - .ci/musl
          - .ci/careful
          - .ci/mutate
          - .ci/package
          - .ci/install
    steps:
      - uses: actions/checkout@v4
        with:
          # `.ci/released-docs` reads an old commit, and Cargo fetches from the checkout by git URL.
          fetch-depth: 0
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: ${{ matrix.command }}

  native:
    name: tests on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - system: macos-15
          - system: ubuntu-24.04-arm
          - system: windows-2025
            options: --exclude runtime-demo
    defaults:
      run:
        shell: bash
    steps:
      # The crates reach their licences and the guide through links.
      - run: git config --global core.symlinks true
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --workspace --all-features ${{ matrix.options }}

  miri:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: nightly
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: .ci/miri
