#!/bin/bash
# Usage: unshare --mount enter.sh EMPTY_DIRECTORY
# Runs bash in a disposable overlay of the root file system, with empty /dev, /sys and /etc/OpenCL.
# The directories in BIND_DIRECTORIES, which may be on other file systems, are read-only there.
set -euo pipefail
mount -t tmpfs storage "$1"
cd "$1" # its name may contain the commas and colons that separate mount options
root=root
mkdir upper work "$root"
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work "$root"
mount -t proc proc "$root/proc"
for directory in dev sys proc/driver; do
  if [ -d "$root/$directory" ]; then mount -t tmpfs -o mode=0755 empty "$root/$directory"; fi
done
touch "$root/dev/null"
mount --bind /dev/null "$root/dev/null"
IFS=: read -ra directories <<<"$BIND_DIRECTORIES"
for directory in "${directories[@]}"; do
  mkdir -p "$root$directory"
  mount --bind -o ro "$directory" "$root$directory"
done
exec chroot "$root" bash
