#!/bin/sh
# Installs those of the named things that are missing, and says so.
#   install-missing.sh debian PACKAGE...
#   install-missing.sh python FOLDER NAME==VERSION...
#   install-missing.sh crates FOLDER NAME@VERSION...
#   install-missing.sh rust_target TRIPLE
set -eu

debian() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian, so nothing is installed. The equivalents of these are needed: $*"
        return
    fi
    missing=
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    as_root=
    if [ "$(id -u)" != 0 ]; then
        as_root=sudo
        command -v sudo >/dev/null || { echo "Have an administrator run: apt-get install$missing" >&2; exit 2; }
    fi
    echo "Installing Debian packages${as_root:+ with sudo}:$missing"
    # One unreachable source must not stop packages that the others have.
    $as_root apt-get update -qq || true
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
}

python() {
    folder=$1
    shift
    [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
    missing=$(printf '%s\n' "$@" | grep -vxF "$("$folder/bin/python" -m pip list --format freeze 2>/dev/null)" | xargs)
    [ -n "$missing" ] || return 0
    echo "Installing Python packages into $folder: $missing"
    # shellcheck disable=SC2086
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check $missing
}

crates() {
    folder=$1
    shift
    for crate; do
        [ -x "$folder/bin/${crate%@*}" ] && continue
        [ -w "$folder/bin" ] || { echo "Cannot install $crate into $folder; run this as root" >&2; exit 2; }
        echo "Installing the crate $crate into $folder"
        cargo install --quiet --locked --root "$folder" "$crate"
    done
}

rust_target() {
    [ -d "$(rustc --print target-libdir --target "$1")" ] && return
    echo "Installing Rust's standard library for $1"
    timeout 600 rustup target add "$1" && return
    echo "Cannot install Rust's standard library for $1; get it where your rustc came from, or from rustup" >&2
    exit 2
}

"$@"
