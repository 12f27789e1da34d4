#!/usr/bin/env bash
# Installs what a make target needs and the machine lacks. It says so first, and where it cannot
# install, it prints the command to run.
#
#   setup.sh demo           a loader, the headers and a driver with a device
#   setup.sh apt NAME...    Debian packages
#   setup.sh conda DIR NAME...   conda-forge packages, in the prefix DIR; exits 3 without a client
set -euo pipefail
here=$(dirname "$0")

say() { printf 'setup: %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

apt_install() {
  local sudo=()
  if ! has apt-get; then
    say "this is not Debian or Ubuntu. Install your system's packages for: $*"
    exit 1
  fi
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  say "installing the missing packages: $*"
  if ! { "${sudo[@]}" apt-get update -qq &&
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"; }; then
    say "could not install them. Run this as an administrator, then try again:"
    printf '\n    sudo apt-get update && sudo apt-get install --no-install-recommends %s\n\n' "$*" >&2
    exit 1
  fi
}

apt_missing() {
  local name missing=()
  if ! has dpkg-query; then
    say "this is not Debian or Ubuntu, so it is up to you to have: $*"
    return
  fi
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
  done
  [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
}

# The demo asks what works, not what is installed, so that it uses a GPU's own loader and driver.
demo() {
  probe=$(mktemp)
  trap 'rm -f "$probe"' EXIT
  compile() { ${CC:-cc} "$here/../examples/device_query.c" -o "$probe" -lOpenCL; }
  if ! compile 2>/dev/null; then
    apt_install ocl-icd-opencl-dev opencl-c-headers libc6-dev
    compile
  fi
  CLTAP_DISABLE=1 "$probe" >/dev/null 2>&1 || apt_missing pocl-opencl-icd
}

conda_prefix() {
  local prefix=$1 client
  shift
  [ ! -d "$prefix/conda-meta" ] || return 0
  for client in micromamba mamba conda; do
    has $client || continue
    say "installing from conda-forge into $prefix: $*"
    $client create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 && return
    rm -rf "$prefix/conda-meta"
    say "$client could not install them"
    exit 1
  done
  say "found no micromamba, mamba or conda to install from conda-forge: $*"
  exit 3
}

case ${1-} in
demo) demo ;;
apt) apt_missing "${@:2}" ;;
conda) conda_prefix "${@:2}" ;;
*) say "usage: setup.sh demo | apt NAME... | conda DIR NAME..." && exit 2 ;;
esac
