# See docs/testing.md for the tests, and docs/install.md for releases.

# Which packages, tests and benchmarks to run, and which packages to lint.
PKG ?= ./...
RUN ?=
LINT = $(PKG)
BENCH ?= .
# The URL of another catalog for the benchmark to compare with.
CATALOG ?=
# The engine that the soak runs on, all four if empty, and for how long.
ENGINE ?=
FOR ?= 10m

# Taken as typed, so that the $ and | of a pattern reach Go.
test test-full test-race: export TEST_PATTERN := $(value RUN)
bench: export TEST_PATTERN := $(value BENCH)

# Tests mostly wait on servers, so a few more run at once than there are cores.
GO_TEST = go test -count=1 -p 3 -parallel 4 -run "$$TEST_PATTERN"
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# The packages left out spend their time in other programs: Spark, the compiler and earlier releases.
RACE_PKG = $(shell go list $(PKG) | grep -Ev '/test/(clients|quickstart|release)$$')
WITH_SERVERS = REPRIEVE_TEST_BINARY="$(CURDIR)/bin/reprieve" test/servers/with

.PHONY: build james-extension lint test test-full test-race soak bench dist

build:
	go build $(BUILD_FLAGS) -o bin/ ./cmd/reprieve

# A compiler warning fails it. Needs Maven and a JDK.
james-extension:
	mvn --batch-mode --quiet --file extension/james/pom.xml compiler:compile jar:jar
	mkdir -p bin
	cp extension/james/target/reprieve-james.jar bin/

lint:
	go vet $(LINT)
	test/lint $(LINT)

test: lint build
	$(WITH_SERVERS) $(GO_TEST) -timeout 25m $(PKG)

# The race detector has a pass of its own. With the soak and the long runs it starves two cores:
# a write then waits longer than a purge's lease lasts.
test-full: lint build
	REPRIEVE_TEST_FULL=1 $(WITH_SERVERS) $(GO_TEST) -timeout 2h $(PKG)
	$(if $(and $(RACE),$(RACE_PKG)),$(MAKE) test-race)

test-race: BUILD_FLAGS = -race
test-race: build
	$(WITH_SERVERS) $(GO_TEST) $(BUILD_FLAGS) -timeout 1h $(RACE_PKG)

soak: build
	$(WITH_SERVERS) go test -count=1 -parallel 4 -timeout 0 -v ./test/conformance -run 'TestSoak/$(ENGINE)' -soak $(FOR)

bench: build
	JAVA_OPTS=-XX:TieredStopAtLevel=4 REPRIEVE_TEST_DURABLE=1 REPRIEVE_TEST_CATALOG="$(CATALOG)" $(WITH_SERVERS) go test -p 1 -timeout 0 -v -run '^$$' -bench "$$TEST_PATTERN" -benchtime 1x $(PKG)

dist:
	deploy/dist
