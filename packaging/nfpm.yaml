# scripts/package.sh sets the variables, and runs nfpm in the folder that it has installed into.
name: cltap
version: ${VERSION}
arch: ${ARCH}
section: devel
maintainer: The cltap project
description: |
  Trace, profile and debug OpenCL programs
  cltap records every OpenCL call with its arguments, timing and errors, and
  turns them into reports, timelines and OpenTelemetry spans.
  Nothing is traced until "cltap run" or "cltap install" is used.
contents:
  - {src: bin/cltap, dst: /usr/bin/cltap}
  - {src: lib/libcltap.so, dst: /usr/lib/libcltap.so}
  - {src: lib/libcltap-instrument.so, dst: /usr/lib/libcltap-instrument.so}
  - {src: lib/cltap, dst: /usr/lib/cltap, type: tree}
  - {src: include/cltap.h, dst: /usr/include/cltap.h}
  - {src: share/doc/cltap, dst: /usr/share/doc/cltap, type: tree}
  - {src: share/cltap, dst: /usr/share/cltap, type: tree}
  - {src: share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: share/bash-completion/completions/cltap, dst: /usr/share/bash-completion/completions/cltap}
  - {src: share/fish/vendor_completions.d/cltap.fish, dst: /usr/share/fish/vendor_completions.d/cltap.fish}
  - {src: share/zsh/site-functions/_cltap, dst: /usr/share/zsh/vendor-completions/_cltap, packager: deb}
  - {src: share/zsh/site-functions/_cltap, dst: /usr/share/zsh/site-functions/_cltap, packager: rpm}
scripts:
  preremove: ../preremove.sh
overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})"]
  rpm:
    depends: ["glibc >= ${GLIBC}"]
