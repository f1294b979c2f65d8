GO ?= go
# Tests that need more than Go carry a build tag: browser, prometheus, cl2, kind or soak.
TAGS ?=
# How many packages are tested at once. They mostly wait, so three fit on two cores.
AT_ONCE ?= 3
# The long packages go first, so that none is left to run alone at the end.
LONG_FIRST = ./cmd/... ./docs/... ./e2e/... ./examples/... ./scenarios/...

.PHONY: build plimsoll demo test test-short lint soak bench reference dist

build: plimsoll
	$(GO) build $(BUILD_FLAGS) -o bin/operator ./examples/operator

# These are the flags with which Plimsoll builds etcd, so the first run compiles what the two share only once.
BUILD_FLAGS = -trimpath -gcflags=all=-dwarf=false
build plimsoll: export CGO_ENABLED ?= 0
build plimsoll: export GOGC ?= 400
plimsoll:
	$(GO) build $(BUILD_FLAGS) -o bin/plimsoll ./cmd/plimsoll

demo: plimsoll
	bin/plimsoll run smoke

# Under -race, collecting garbage is slow, and each program would sleep for a second as it exits.
test: export GOGC ?= 400
test: export GORACE ?= atexit_sleep_ms=0
test:
	$(GO) test -race -p $(AT_ONCE) -tags '$(TAGS)' -timeout 25m $(LONG_FIRST) ./...

# The tests that need no cluster.
test-short:
	$(GO) test -short ./...

lint:
	golangci-lint run ./...

soak:
	$(GO) test -tags soak -timeout 2h -run Soak ./...
	$(MAKE) soak-kind

# CL2=PATH, KUBE_BURNER=PATH and KWOKCTL=PATH add those to the comparison. ONLY=rollout,pods picks cases.
bench: build
	$(GO) build -o bin/floor ./hack/bench/floor
	$(GO) run ./hack/bench -cl2 '$(CL2)' -kube-burner '$(KUBE_BURNER)' -kwokctl '$(KWOKCTL)' -only '$(ONLY)'

# Writes docs/reference and docs/scenario.schema.json from the code.
reference:
	$(GO) test ./scenarios -run TestGeneratedDocsAreCurrent -update

dist:
	hack/dist.sh

-include hack/kind.mk
