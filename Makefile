# make                  build/bin/cltap, the libraries in build/lib and build/layer.icd
# make demo             trace an example; installs a loader, headers and PoCL if they are missing
# make test             run the tests, with the race detector; installs the drivers and programs that they use
# make test-slow        the other tests: packages, arm64, sanitizers, a real browser, real back ends
# make windows          build/windows/cltap.exe and cltap.dll, for x86-64; installs mingw-w64
# make test-windows     the Windows tests, under Wine; installs Wine
# make lint             linters, and a check that generated files are current
# make bench            measure overhead and reading speed; BENCH=-h lists the options
# make bench-check      measure what cltap check costs
# make install          into PREFIX (/usr/local), under DESTDIR if set; make uninstall undoes it
# make package          a .deb, an .rpm, a tarball and the Windows zip in build/dist
#
# For arm64: make BUILD=build/arm64 GOARCH=arm64 CC=aarch64-linux-gnu-gcc [package]

BUILD := build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
LINT_VERSION := 2.16.0
LINTER := lint-$(LINT_VERSION)/golangci-lint

# Recipes read these from the environment, where spaces and quotes in a path are harmless.
install uninstall: export PREFIX := $(PREFIX)
export CGO_ENABLED := 1
export CLTAP_TEST_BUILD := $(abspath $(BUILD))
CLTAP_TEST_WINE ?= $(BUILD)/wine
export CLTAP_TEST_WINE := $(abspath $(CLTAP_TEST_WINE))

SOURCES := go.mod go.sum $(shell find cmd exporters include instrument internal layer preload shim trace \
	-name testdata -prune -o -type f ! -name '*_test.go' -print 2>/dev/null)
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
MODULES := test/browser
ON_HOST := env -u GOARCH -u CC
WINDOWS_CC := x86_64-w64-mingw32-gcc
FOR_WINDOWS := env GOOS=windows GOARCH=amd64 CC=$(WINDOWS_CC)
TAGS := jaeger,manual,packaging,pythons,sanitize,wine

.PHONY: all examples demo test test-slow lint bench bench-check install uninstall package clean setup-demo setup-test FORCE
.PHONY: windows test-windows setup-windows
.DELETE_ON_ERROR:

all: $(BUILD)/bin/cltap $(BUILD)/lib/libcltap.so $(BUILD)/lib/libcltap-instrument.so $(BUILD)/lib/cltap $(BUILD)/layer.icd $(BUILD)/share

$(BUILD)/bin/cltap: $(SOURCES)
	go build -trimpath -ldflags=-w -o $@ ./cmd/cltap
	@touch $@

$(BUILD)/lib/libcltap.so: $(SOURCES)
	$(ON_HOST) go run ./internal/tools/buildlib/cmd -goarch "$$GOARCH" -cc "$$CC" -o $@
	@touch $@

$(BUILD)/lib/libcltap-instrument.so: $(wildcard instrument/* layer/*.h include/*.h internal/tools/buildlib/*.go)
	$(ON_HOST) go run ./internal/tools/buildlib/cmd -instrumentation -cc "$$CC" -o $@

$(BUILD)/lib/cltap: $(wildcard preload/* layer/base.h internal/tools/buildlib/*.go)
	$(ON_HOST) go run ./internal/tools/buildlib/cmd -preload -goarch "$$GOARCH" -cc "$$CC" -o $@ || { rm -rf $@; exit 1; }

# It holds an absolute path, which is stale once the checkout has moved.
$(BUILD)/layer.icd: FORCE
	@mkdir -p $(@D)
	@printf '%s\n' "$$CLTAP_TEST_BUILD/lib/libcltap.so" >$@

$(BUILD)/share: $(SOURCES)
	@rm -rf $@
	$(ON_HOST) go run -trimpath -tags manual ./cmd/cltap manual $@

windows: $(BUILD)/windows/cltap.exe $(BUILD)/windows/cltap.dll

$(BUILD)/windows/cltap.dll: $(SOURCES) | setup-windows
	$(ON_HOST) go run ./internal/tools/buildlib/cmd -goos windows -goarch amd64 -cc $(WINDOWS_CC) -o $@
	@touch $@

$(BUILD)/windows/cltap.exe: $(SOURCES)
	$(FOR_WINDOWS) CGO_ENABLED=0 go build -trimpath -ldflags=-w -o $@ ./cmd/cltap
	@touch $@

examples: $(EXAMPLES)

$(BUILD)/examples/%: examples/%.c $(wildcard include/*.h) | setup-demo
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -Iinclude $< -o $@ -lOpenCL -lpthread -ldl

setup-demo:
	@scripts/setup.sh demo

setup-test: setup-demo
	@scripts/setup.sh apt $$(grep -v '^#' scripts/packages.txt) $(if $(filter x86_64,$(shell uname -m)),libc6-i386)

setup-windows:
	@scripts/setup.sh apt gcc-mingw-w64-x86-64-win32

demo: setup-demo all $(BUILD)/examples/pipeline
	@rm -rf $(BUILD)/demo
	$(BUILD)/bin/cltap run -o $(BUILD)/demo -- $(BUILD)/examples/pipeline
	@printf '\nThe first kernel launch, as an OpenTelemetry span:\n\n'
	@$(BUILD)/bin/cltap export --format console -o $(BUILD)/demo.json $(BUILD)/demo
	@scripts/first-span.sh clEnqueueNDRangeKernel <$(BUILD)/demo.json
	@printf '\nNext: %s\n      %s\n' '$(BUILD)/bin/cltap show $(BUILD)/demo' '$(BUILD)/bin/cltap report $(BUILD)/demo'

test: setup-test all examples
	scripts/test.sh -race ./...

test-slow: setup-test all examples
	@scripts/setup.sh apt chromium gcc-aarch64-linux-gnu libc6-dev-arm64-cross man-db qemu-user rpm
	scripts/test.sh -tags packaging ./test/packaging
	scripts/test.sh -tags sanitize -run Sanitizers ./test/guest
	scripts/test.sh -tags pythons -run Python ./test/stacks
	@scripts/setup.sh conda "$$CLTAP_TEST_BUILD/prometheus" prometheus
	for module in test/collector test/jaeger; do go -C $$module mod tidy -diff || exit; done
	scripts/test.sh -tags jaeger -run 'Jaeger|Cluster' ./test/otel
	for module in $(MODULES); do scripts/test.sh -C $$module ./... || exit; done

test-windows: setup-demo setup-windows all windows
	@scripts/setup.sh apt pocl-opencl-icd
	@scripts/setup-wine.sh "$$CLTAP_TEST_WINE"
	go test -tags wine -count=1 -timeout 20m ./test/windows/...
	go test -tags wine -count=1 -run UnderWine ./test/mock

# The linter refuses code that targets a newer Go than it was built with, so it is built here.
$(BUILD)/$(LINTER):
	GOBIN="$$CLTAP_TEST_BUILD/$(dir $(LINTER))" $(ON_HOST) GOTOOLCHAIN="$$(go env GOVERSION)" \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

lint: setup-demo setup-windows $(BUILD)/$(LINTER)
	for module in . $(MODULES); do (cd $$module && go mod tidy -diff && go vet -tags $(TAGS) ./... && \
		"$$CLTAP_TEST_BUILD/$(LINTER)" run --build-tags $(TAGS) ./...) || exit; done
	$(FOR_WINDOWS) scripts/lint-windows.sh "$$CLTAP_TEST_BUILD/$(LINTER)"
	scripts/lint-c.sh
	scripts/check-generated.sh

bench: setup-demo all examples
	go build -o $(BUILD)/bin/bench ./internal/tools/bench
	$(BUILD)/bin/bench -build $(BUILD) $(BENCH)

bench-check: setup-demo all
	go run ./internal/tools/checkbench -build $(BUILD)

install: all
	scripts/install.sh $(BUILD) "$$PREFIX" "$$DESTDIR"

uninstall:
	scripts/install.sh --remove "$$PREFIX" "$$DESTDIR"

# A cross-build for another architecture leaves out the zip.
package: all $(if $(GOARCH),,windows)
	scripts/package.sh $(BUILD)

clean:
	rm -rf $(BUILD)
