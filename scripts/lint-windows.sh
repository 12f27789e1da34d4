#!/usr/bin/env bash
# Checks the Go packages of cltap.exe and cltap.dll as they are built for Windows. The caller sets GOOS and CC.
#
#   lint-windows.sh GOLANGCI_LINT
set -euo pipefail
cd "$(dirname "$0")/.."

mapfile -t packages < <(go list -deps -f '{{if and .Module .Module.Main}}{{.Dir}}{{end}}' ./cmd/cltap ./shim)
# Most tests use internal/testenv, which is for Linux. The linter includes the analyzers of go vet.
# Some portable code has callers only on Linux, so whether code is used is judged there.
"$1" run --tests=false --disable unused,unparam "${packages[@]}"

mapfile -t tested_packages < <(git ls-files '*_windows_test.go' | sed 's|^|./|; s|/[^/]*$||' | sort -u)
go vet "${tested_packages[@]}"
"$1" run --disable unused,unparam "${tested_packages[@]}"
