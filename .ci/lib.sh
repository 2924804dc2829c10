# What the scripts in this folder share. Source it: it moves to the root of the checkout.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Toolchains and tools that the scripts fetch are kept here.
cache=${CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/suspend-point-ci}
target=${CARGO_TARGET_DIR:-$PWD/target}

libraries=(suspend-point backpatch-lock epoch-queue framepop)
# Those, and the internal crate that is published with them.
published=("${libraries[@]}" suspend-point-sleep)
each_library=("${published[@]/#/--package=}")
each_modelled=(--package={suspend-point,backpatch-lock,epoch-queue})

fail() {
    echo "error: $*" >&2
    exit 1
}

# Prints a command, then runs it.
run() {
    echo "+ $*" >&2
    "$@"
}

# The same, then says how long it took.
timed() {
    local start=$SECONDS
    run "$@"
    echo "passed in $((SECONDS - start)) s: $*" >&2
}

# conda_install PREFIX PACKAGE...
conda_install() {
    run micromamba create --yes --prefix "$1" --channel conda-forge "${@:2}" >/dev/null
}

# use_rust oldest|current
#
# Puts a toolchain first on PATH, and fetches it if need be. Both have the standard library's source.
# `oldest` is the libraries' minimum version, with their cross targets. `current` is the demo's.
use_rust() {
    local version=1.95.0 targets=()
    if [[ $1 == oldest ]]; then
        version=1.85.1
        targets=(aarch64-unknown-linux-gnu {aarch64,x86_64}-apple-darwin x86_64-pc-windows-msvc
            wasm32-unknown-unknown)
    fi
    local prefix=$cache/rust-$version
    if command -v micromamba >/dev/null; then
        local packages=(rust rust-src "${targets[@]/#/rust-std-}")
        if [[ ! -e $prefix/complete || $(<"$prefix/complete") != "${targets[*]}" ]]; then
            conda_install "$prefix" "${packages[@]/%/=$version}"
            echo "${targets[*]}" >"$prefix/complete"
        fi
    elif command -v rustup >/dev/null; then
        RUSTUP_HOME=$cache/rustup run rustup toolchain install "$version" --no-self-update \
            --profile minimal --component rust-src "${targets[@]/#/--target=}"
        prefix=$(RUSTUP_HOME=$cache/rustup rustup run "$version" rustc --print sysroot)
    else
        fail "fetching Rust $version takes micromamba or rustup"
    fi
    PATH=$prefix/bin:$PATH
    rustc --version
}

# Lets that stable toolchain take `-Z` flags: `-Zbuild-std`, for a target whose standard library
# was not fetched, and the sanitizers.
allow_unstable_flags() {
    export RUSTC_BOOTSTRAP=1
}

# need COMMAND PACKAGE...
#
# Installs these Debian packages, unless COMMAND is already there.
need() {
    command -v "$1" >/dev/null && return
    command -v apt-get >/dev/null || fail "$1 is missing (Debian has it in: ${*:2})"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    run "${apt[@]}" update
    run "${apt[@]}" install --yes --no-install-recommends "${@:2}" >/dev/null
}

# build_libraries [CARGO OPTION...]
#
# `externs` then holds the flags with which `rustc` or `rustdoc` finds them, and `libc` if they use it.
build_libraries() {
    local built crate file
    built=$(run cargo build --locked "${each_library[@]}" --all-features "$@" \
        --message-format json-render-diagnostics)
    externs=(--edition 2024)
    for crate in "${libraries[@]//-/_}" libc; do
        file=$(grep -oE "[^\"]*/lib$crate(-[0-9a-f]+)?\.rlib" <<<"$built") || continue
        externs+=(--extern "$crate=$file")
    done
    while read -r file; do
        externs+=(-L "dependency=$file")
    done < <(grep -o '[^"]*/deps/' <<<"$built" | sort -u)
}

# forget_own_crates PROFILE
#
# Cargo takes a packaged or git crate for unchanged, and would reuse an earlier commit's build of it.
forget_own_crates() {
    run cargo clean --quiet "${each_library[@]}" --package=runtime-demo --profile "$1"
}

# Unpacks what `cargo package` made into `$scratch/CRATE`, outside the checkout. `patches` holds
# the Cargo flags that make those crates stand in for published ones.
unpack_crates() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    patches=()
    local crate id
    for crate in "${published[@]}" runtime-demo; do
        id=$(cargo pkgid "$crate")
        mkdir "$scratch/$crate"
        tar -xzf "$target/package/$crate-${id##*[#@]}.crate" -C "$scratch/$crate" --strip-components 1
    done
    for crate in "${published[@]}"; do
        patches+=(--config "patch.crates-io.$crate.path='$scratch/$crate'")
    done
}
