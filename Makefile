# ARGS goes to the server (run), the local cluster (cluster), the benchmark (bench) or the soak test (soak).
ARGS ?=
# For each fuzzer.
FUZZTIME ?= 10m
SOAKTIME ?= 30m
RACE_PACKAGES ?= ./...
# For install. With REDIS_NAMES=1 it adds the names redis-server and redis-sentinel.
PREFIX ?= /usr/local
REDIS_NAMES ?=

LINTER_VERSION := v2.15.0
LINTER_DIR := $(HOME)/.cache/kermes-tools/golangci-lint-$(LINTER_VERSION)
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build run cluster install dist test race lint peers apps interop bench pgo soak fuzz

build:
	CGO_ENABLED=0 go build -o bin/kermes-server ./cmd/kermes-server

run: build
	bin/kermes-server $(ARGS)

cluster: build
	@cmd/kermes-server/local-cluster bin/kermes-server $(ARGS)

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/kermes-server "$(DESTDIR)$(PREFIX)/bin/kermes-server"
	@for name in $(if $(REDIS_NAMES),redis-server redis-sentinel); do \
		link="$(DESTDIR)$(PREFIX)/bin/$$name"; \
		test "$$(readlink "$$link")" = kermes-server || ln -s kermes-server "$$link" || exit 1; \
	done

dist:
	cmd/kermes-server/packaging/dist dist $(PLATFORMS)

# With the server's profile these would compile every package once more.
test lint: export GOFLAGS += -pgo=off

test:
	go test ./...
	go test -tags invariants ./store/... ./tests/...

# The race detector needs cgo, and so a C compiler.
race:
	go test -race -tags invariants -timeout 60m $(RACE_PACKAGES)

lint: $(LINTER_DIR)/golangci-lint
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "Run gofmt -w on:" $$files; exit 1; }
	go vet -tags interop,invariants ./...
	$(LINTER_DIR)/golangci-lint run
	@for platform in linux/arm64 darwin/amd64; do \
		echo "go build ./... for $$platform"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build ./... || exit 1; \
	done

$(LINTER_DIR)/golangci-lint:
	GOBIN=$(LINTER_DIR) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

peers:
	@tests/install-peers

apps:
	@tests/apps/install

interop: peers apps
	go test -tags interop ./tests/interop/... ./tests/soak
	go test -tags interop -count=1 ./tests/apps

bench: build peers
	go run ./tests/bench $(ARGS)

soak: peers
	go test -tags interop -count=1 -timeout 0 -v ./tests/soak -duration $(SOAKTIME) $(ARGS)

# The compiler optimises what this profile finds hot. Only the executor's samples are kept, since the load shares its process.
pgo:
	@mkdir -p bin
	go test -trimpath ./tests/bench -o bin/mixed-load -run '^$$' -bench MixedLoad -benchtime 1x -cpuprofile bin/mixed-load.pprof
	go tool pprof -proto -focus server/executor -output cmd/kermes-server/default.pgo bin/mixed-load.pprof

# By default Go may spend a minute on shortening each new input, which leaves little time for fuzzing.
fuzz:
	@grep -rE --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; \
		go test "$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit 1; \
	done
