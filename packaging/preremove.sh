#!/bin/sh
# Takes layer.icd away with the library that it names. One that names another copy of cltap stays,
# and so does any during an upgrade: for a removal, dpkg passes "remove" and rpm passes 0.
set -eu
case $1 in
remove | 0) ;;
*) exit 0 ;;
esac
root=${DPKG_ROOT-}
library=${CLTAP_PREFIX:-/usr}/lib/libcltap.so
icd=$root/etc/OpenCL/vendors/layer.icd
if grep -qsxF -e "$library" -e "$root$library" "$icd"; then rm -f "$icd"; fi
