# shellcheck shell=bash
# Installs the outside programs that the other scripts need. Source it from the project's root.

export PATH="$PWD/target/tools/bin:$PATH:/usr/sbin:/sbin"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_debian PROGRAM:PACKAGE...
need_debian() {
    local pair missing=()
    for pair in "$@"; do
        command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install your system's equivalents of these Debian packages: ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}" >&2
    # SYSTEMD_OFFLINE keeps the packages from starting their servers: the tests start their own.
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_crate PROGRAM VERSION [CARGO FLAGS...]
need_crate() {
    command -v "$1" >/dev/null || cargo install --locked --root target/tools "$1" --version "$2" "${@:3}"
}

# need_quick_crate PROGRAM VERSION [CARGO FLAGS...]: unoptimised, which takes a third of the time to build.
need_quick_crate() {
    CARGO_PROFILE_DEV_DEBUG=false need_crate "$@" --debug
}

# Builds the programs in target/debug. The example gives the libraries the features that they have
# in the tests, so that one build of them serves both.
build_programs() {
    cargo build --locked --workspace --bins --example demo
}

# need_conda PROGRAM VERSION: from conda-forge where micromamba is at hand, which saves a build.
need_conda() {
    export PATH="$PATH:$PWD/target/tools/$1/bin"
    if ! command -v "$1" >/dev/null && command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$PWD/target/tools/$1" -c conda-forge "$1"
    fi
    need_crate "$@"
}

# need_go PACKAGE VERSION: Go 1.21 or later fetches the newer toolchain that a package may need.
need_go() {
    command -v "${1##*/}" >/dev/null && return 0
    export PATH="$PATH:/usr/local/go/bin:$PWD/target/tools/go/bin"
    if ! command -v go >/dev/null && command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$PWD/target/tools/go" -c conda-forge go-nocgo
    fi
    need_debian go:golang-go
    echo "Building $1, which takes a few minutes and Go 1.21 or later" >&2
    CGO_ENABLED=0 GOTOOLCHAIN=auto GOBIN="$PWD/target/tools/bin" go install "$1@$2"
}

# need_target TRIPLE: Rust's library for it, and a compiler for ring's C.
need_target() {
    rustup -q target add "$1"
    local processor=${1%%-*} triple=${1//-/_} headers
    case $1 in
    *-linux-musl)
        need_debian "$processor-linux-gnu-gcc:gcc-${processor/_/-}-linux-gnu"
        headers=/usr/$processor-linux-gnu/include
        [ "$processor" = "$(uname -m)" ] || [ -e "$headers/stdint.h" ] ||
            need_debian "$headers:libc6-dev-$(debian_name "$processor")-cross"
        # Rust brings musl itself. The C calls nothing that differs, unless it is fortified.
        export "CC_$triple=$processor-linux-gnu-gcc" "CFLAGS_$triple=-U_FORTIFY_SOURCE"
        export "CARGO_TARGET_${triple^^}_LINKER=$processor-linux-gnu-gcc"
        ;;
    x86_64-pc-windows-gnu) need_debian x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64-win32 ;;
    esac
}

debian_name() {
    if [ "$1" = aarch64 ]; then echo arm64; else echo amd64; fi
}
