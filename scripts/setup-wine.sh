#!/usr/bin/env bash
# Prepares DIRECTORY for the Windows tests, unless it is complete already:
#
#   bin/wine, bin/wineserver   Wine 10 or later; Go programs need system libraries that Wine 8 lacks
#   template                   an initialized prefix, from which each test derives its own
#
# It uses the system's Wine if that is new enough. Otherwise it unpacks Debian 13's packages, from the archive
# that apt is configured with, into DIRECTORY. That changes neither apt's sources nor the installed packages.
#
#   setup-wine.sh DIRECTORY
set -euo pipefail
here=$(dirname "$0")
directory=$(realpath -m -- "$1")
minimum_version=10
debian_suite=trixie

log() { printf 'setup: %s\n' "$*" >&2; }

get_system_version() {
  wine --version 2>/dev/null | sed -nE 's/^wine-([0-9]+).*/\1/p' | grep . || echo 0
}

# A symbolic link would not do: Wine selects its loader by the name under which it was started.
write_wrapper() {
  printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$2" >"$directory/bin/$1"
  chmod +x "$directory/bin/$1"
}

# Prints the URI from which apt installs this release's main component.
get_archive_uri() {
  local ID VERSION_CODENAME
  source /etc/os-release
  if [ "$ID" != debian ]; then
    log "the system's Wine is older than $minimum_version, and this is not Debian. Install a newer Wine."
    return 1
  fi
  apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" "Component: main" | sed -n 1p
}

unpack_packages() {
  local root=$1 state=$directory/apt uri archive
  shift
  uri=$(get_archive_uri)
  mkdir -p "$state/lists/partial"
  : >"$state/status"
  echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $uri $debian_suite main" >"$state/sources.list"
  local options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state")
  apt-get "${options[@]}" --error-on=any update
  (cd "$state" && apt-get "${options[@]}" download "$@")
  for archive in "$state"/*.deb; do dpkg-deb --extract "$archive" "$root"; done
  rm -rf "$state"
}

unpack_wine() {
  local root=$directory/root
  local libraries=$root/usr/lib/x86_64-linux-gnu programs=$root/usr/lib/wine
  "$here/setup.sh" apt patchelf
  log "unpacking Wine from Debian $debian_suite into $root"
  unpack_packages "$root" wine64 libwine libc6 libz-mingw-w64

  # The programs need the newer glibc. The server still reads its locale tables from the system's Wine.
  patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries" \
    "$programs/wine64" "$programs/wineserver64"
  ln -sf wineserver64 "$programs/wineserver"

  # Wine loads a DLL from its own directory only if the DOS stub has this signature. The package's postinst adds it.
  local zlib=$libraries/wine/x86_64-windows/zlib1.dll
  cp "$root/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
  printf 'Wine builtin DLL' | dd of="$zlib" bs=32 seek=2 conv=notrunc,sync status=none

  write_wrapper wine "$programs/wine64"
  write_wrapper wineserver "$programs/wineserver64"
}

create_template() {
  log "creating the Wine prefix $directory/template"
  # With mscoree and mshtml disabled, Wine downloads neither Mono nor Gecko.
  export WINEPREFIX=$directory/template WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
  unset DISPLAY WAYLAND_DISPLAY
  "$directory/bin/wine" wineboot --init
  "$directory/bin/wineserver" --wait
  echo disable >"$WINEPREFIX/.update-timestamp"
}

"$here/setup.sh" apt wine wine64
[ ! -e "$directory/complete" ] || exit 0
rm -rf "${directory:?}"/{apt,bin,root,template}
mkdir -p "$directory/bin"
if [ "$(get_system_version)" -ge $minimum_version ]; then
  write_wrapper wine "$(command -v wine)"
  write_wrapper wineserver "$(command -v wineserver)"
else
  unpack_wine
fi
create_template
: >"$directory/complete"
