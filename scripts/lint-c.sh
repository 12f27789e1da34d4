#!/usr/bin/env bash
# Checks the library's hand-written C with clang-format and clang-tidy. With --fix, it reformats the files first.
# Both are pinned, since their verdicts change between releases.
set -euo pipefail
cd "$(dirname "$0")/.."
version=14
scripts/setup.sh apt clang-format-$version clang-tidy-$version

mapfile -t files < <(printf '%s\n' instrument/*.[ch] layer/*.[ch] preload/*.[ch] shim/*.[ch] | grep -v '_gen\.')
if [ "${1-}" = --fix ]; then
  clang-format-$version -i "${files[@]}"
fi
clang-format-$version --dry-run --Werror "${files[@]}"

# shim/entry_points.c includes the header that cgo writes for the Go functions.
generated=$(mktemp -d)
trap 'rm -rf "$generated"' EXIT
go -C shim tool cgo -objdir "$generated" main.go exports_linux.go
printf '%s\n' "${files[@]}" | grep '\.c$' | grep -v '_windows\.c$' |
  xargs -P "$(nproc)" -I FILE clang-tidy-$version --quiet FILE -- -std=gnu11 -D_GNU_SOURCE -I "$generated"

# The files of cltap.dll. The portable ones are only compiled again, since long and some system types differ there.
scripts/setup.sh apt gcc-mingw-w64-x86-64-win32
export GOOS=windows GOARCH=amd64 CGO_ENABLED=1 CC=x86_64-w64-mingw32-gcc
flags=(-std=gnu11 -D_GNU_SOURCE -D_WIN32_WINNT=0x0a00 -Wno-unused-parameter -I "$generated")
mapfile -t cgo_files < <(go list -f '{{join .CgoFiles "\n"}}' ./shim)
go -C shim tool cgo -objdir "$generated" "${cgo_files[@]}"
printf '%s\n' "${files[@]}" | grep -E '^(layer|shim)/.*\.c$' | grep -v '_linux\.c$' |
  xargs -P "$(nproc)" -n 8 "$CC" -fsyntax-only -Wall -Wextra -Werror "${flags[@]}"
printf '%s\n' "${files[@]}" | grep '_windows\.c$' |
  xargs -P "$(nproc)" -I FILE clang-tidy-$version --quiet FILE -- --target=x86_64-w64-mingw32 "${flags[@]}"
