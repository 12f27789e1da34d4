#!/usr/bin/env bash
# Runs `go test` with the given arguments, against the build in CLTAP_TEST_BUILD.
set -euo pipefail

# conda-forge has what Debian lacks: a driver and a loader that speak cl_khr_icd 2.0. A machine with
# no conda client leaves their tests out, and says so. CI never does.
export CLTAP_TEST_CONDA=${CLTAP_TEST_CONDA:-$CLTAP_TEST_BUILD/conda}
status=0
"$(dirname "$0")/setup.sh" conda "$CLTAP_TEST_CONDA" pocl-cpu=7.1 ocl-icd || status=$?
if [ $status = 3 ] && [ -z "${CI-}" ]; then
  CLTAP_TEST_CONDA=none
  trap 'echo "The tests on PoCL 7.1 and ocl-icd 2.3.4 were skipped. Install micromamba to run them." >&2' EXIT
elif [ $status != 0 ]; then
  exit $status
fi

go test "$@" -timeout 40m
