# The functions with which a test describes a machine. It is sourced inside the overlay.
system_libraries=$(dirname "$(realpath "$SYSTEM_LOADER")")
vendors=/etc/OpenCL/vendors
rm -rf /etc/OpenCL /.dockerenv /run/.containerenv /usr/lib/oclgrind "$system_libraries"/lib{pocl,MesaOpenCL,RusticlOpenCL}.so*
mkdir -p "$vendors"
install -d -m 0777 /stage
install -m 0755 "$CLTAP" /usr/bin/cltap
cd /stage || exit
export HOME=/stage
printf 'ID=debian\nVERSION_ID=12\n' >os-release
mv os-release /etc/os-release

# write_file PATH LINE
write_file() {
  mkdir -p "${1%/*}"
  printf '%s\n' "$2" >"$1"
}

# build_library PATH SOURCE FLAGS...
build_library() {
  mkdir -p "${1%/*}"
  cc -w -shared -fPIC -o "$1" -Wl,-soname,"${1##*/}" -x c - -x none -Wl,--no-as-needed "${@:3}" <<<"$2"
}

# build_driver PATH PLATFORM_NAME FLAGS...
build_driver() { build_library "$1" "$(<"$DRIVER_SOURCE")" -Wl,-Bsymbolic -DPLATFORM_NAME="\"$2\"" "${@:3}"; }

# install_driver ICD_NAME PATH PLATFORM_NAME FLAGS...
install_driver() {
  build_driver "${@:2}"
  write_file "$vendors/$1.icd" "$2"
}

# build_program PATH FLAGS...: a program that fails unless it gets a platform.
build_program() {
  cc -w -o "$1" -x c - -x none -Wl,--no-as-needed "${@:2}" <<<'
    int clGetPlatformIDs(unsigned, void *, unsigned *);
    int main(void) { unsigned count; return clGetPlatformIDs(0, 0, &count) != 0; }'
}

# add_nodes NAMES...
add_nodes() { for name; do install -D -m 0666 /dev/null "/dev/$name"; done; }

# add_gpu VENDOR_ID DEVICE_ID KERNEL_MODULE
add_gpu() {
  local device=/sys/bus/pci/devices/0000:${1:2:2}:00.0
  write_file "$device/vendor" "$1"
  write_file "$device/device" "$2"
  write_file "$device/class" 0x030000
  ln -s "../../drivers/$3" "$device/driver"
}

# add_nvidia FLAGS...: a GPU and its registered driver.
add_nvidia() {
  add_gpu 0x10de 0x2684 nvidia
  add_nodes nvidiactl nvidia0 nvidia-uvm
  write_file /sys/module/nvidia/version 570.86.10
  install_driver nvidia "$system_libraries/libnvidia-opencl.so.570.86.10" 'NVIDIA CUDA' "$@"
}

# set_kernel RELEASE
set_kernel() {
  write_file /stage/osrelease "$1"
  mount --bind /stage/osrelease /proc/sys/kernel/osrelease
}

# copy_loader PATH DEFAULT_DIRECTORY: the system's loader, with a default directory of the same length.
copy_loader() {
  mkdir -p "${1%/*}"
  sed "s|/etc/OpenCL/vendors|$2|g" "$SYSTEM_LOADER" >"$1"
}

remove_system_loader() {
  rm "$system_libraries"/libOpenCL.so*
  ldconfig
}

run_unprivileged() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
