#!/usr/bin/env bash
# Fails if `go generate` changes a file. Edits that were there before do not count.
set -euo pipefail

snapshot() { git ls-files -z --cached --others --exclude-standard | sort -zu | xargs -0 sha256sum 2>&1 || true; }

git rev-parse --git-dir >/dev/null
before=$(snapshot)
go generate ./...
if ! diff <(echo "$before") <(snapshot); then
  echo "These generated files were out of date. Commit what go generate ./... wrote." >&2
  exit 1
fi
