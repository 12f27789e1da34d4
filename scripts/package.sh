#!/usr/bin/env bash
# Makes a .deb, an .rpm and a tarball of the build in BUILD, and a zip of BUILD/windows if that exists, and puts them
# in BUILD/dist.
#
#   package.sh BUILD
set -euo pipefail
top=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
dist=$build/dist

VERSION=$(<"$build/share/version")
ARCH=$(go version -m "$build/bin/cltap" | sed -n 's/.*GOARCH=//p')
# The packages ask for the newest glibc symbol that this build uses.
GLIBC=$(readelf -V "$build/bin/cltap" "$build"/lib/libcltap*.so | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
export VERSION ARCH GLIBC
name=cltap-$VERSION-linux-$ARCH

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
env -u GOARCH -u CC CGO_ENABLED=0 GOBIN="$stage" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.47.0
umask 022
rm -rf "$dist"
mkdir "$dist"
"$top/scripts/install.sh" "$build" "$stage/$name" >/dev/null
tar -C "$stage" --sort=name --owner=0 --group=0 -czf "$dist/$name.tar.gz" "$name"

if [ -d "$build/windows" ]; then
  "$top/scripts/setup.sh" apt zip
  windows_name=cltap-$VERSION-windows-amd64
  install -D -t "$stage/$windows_name" "$build"/windows/cltap.{exe,dll}
  cp -r "$stage/$name"/{include,share/doc/cltap/*} "$stage/$windows_name"
  (cd "$stage" && find "$windows_name" -type f | sort | zip -q -X -@ "$dist/$windows_name.zip")
fi

cp "$top/packaging/preremove.sh" "$stage"
cd "$stage/$name"
gzip -9n share/man/man1/*
for format in deb rpm; do
  "$stage/nfpm" package --config "$top/packaging/nfpm.yaml" --packager $format --target "$dist" >/dev/null
done
cd "$dist"
sha256sum cltap* | tee SHA256SUMS
