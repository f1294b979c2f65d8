IMAGE ?= localhost/plimsoll:dev
ENGINE ?= $(or $(KIND_EXPERIMENTAL_PROVIDER),$(if $(shell command -v docker),docker,podman))
KIND_TEST = $(GO) test -tags kind -count 1 -exec $(CURDIR)/hack/isolated.sh ./e2e/kind -v -ginkgo.v

.PHONY: image operator-archive operator-image node-image test-kind test-kind-bundled soak-kind

# Images are archives, for `docker load`, `podman load` or a scenario's `images`.
image:
	hack/image.sh ./cmd/plimsoll $(IMAGE) bin/plimsoll-image.tar

operator-archive:
	hack/image.sh ./examples/operator localhost/plimsoll-operator:dev bin/operator-image.tar

operator-image: operator-archive
	$(ENGINE) load --input bin/operator-image.tar

node-image:
	hack/node-image/build.sh

test-kind: build image operator-archive node-image
	$(KIND_TEST) -timeout 20m -ginkgo.label-filter '!bundled && !soak' $(KIND_TEST_FLAGS)

test-kind-bundled: build operator-archive node-image
	$(KIND_TEST) -timeout 1h -ginkgo.label-filter bundled $(KIND_TEST_FLAGS)

soak-kind: build operator-archive node-image
	$(KIND_TEST) -timeout 1h -ginkgo.label-filter soak $(KIND_TEST_FLAGS)
