#!/usr/bin/env bash
# Copies a build into a prefix, or takes it out again. Nothing in the copy names the prefix.
#
#   install.sh BUILD PREFIX [DESTDIR]
#   install.sh --remove PREFIX [DESTDIR]
set -euo pipefail
top=$(dirname "$0")/..
# Make leaves the tilde of PREFIX=~/.local alone under some shells.
build=$1 prefix=${2/#\~\//$HOME/} root=${3-}
target=$root$prefix
completions=(share/bash-completion/completions/cltap share/zsh/site-functions/_cltap share/fish/vendor_completions.d/cltap.fish)

if [ "$build" = --remove ]; then
  [ -n "$root" ] || prefix=$(realpath -m -- "$prefix")
  DPKG_ROOT=$root CLTAP_PREFIX=$prefix sh "$top/packaging/preremove.sh" remove
  cd -- "$target"
  rm -f bin/cltap lib/libcltap.so lib/libcltap-instrument.so include/cltap.h
  rm -f share/man/man1/cltap.1 share/man/man1/cltap-*.1 "${completions[@]}"
  rm -rf lib/cltap share/doc/cltap share/cltap
  echo "Removed cltap from $target"
  exit
fi

install -D -m 755 -t "$target/bin" "$build/bin/cltap"
install -D -m 644 -t "$target/lib" "$build/lib/libcltap.so" "$build/lib/libcltap-instrument.so"
install -D -m 644 -t "$target/lib/cltap" "$build"/lib/cltap/preload-*.so
install -D -m 644 -t "$target/include" "$top/include/cltap.h"
install -D -m 644 -t "$target/share/man/man1" "$build"/share/man/man1/*.1
install -D -m 644 -t "$target/share/doc/cltap" "$top"/*.md
install -D -m 644 -t "$target/share/doc/cltap/docs" "$top"/docs/*.*
install -D -m 644 -t "$target/share/cltap" "$top"/packaging/cluster/*.yaml
for file in "${completions[@]}"; do install -D -m 644 "$build/$file" "$target/$file"; done
echo "Installed cltap in $target. Nothing is traced until you use cltap run or cltap install."
