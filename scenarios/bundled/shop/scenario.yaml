apiVersion: plimsoll/v1
name: shop
description: >-
  Takes one object of a small operator through its life. The run passes, but the operator has a bug, which `plimsoll explore shop` finds.
  `--set Bug=none` mends it, and examples/shop/bugs.go has eleven others.

namespace: {prefix: shop}
explore: {patience: 5s}

setup:
- apply: {path: crd.yaml}
- process:
    name: operator
    # This operator is part of Plimsoll's own executable. Yours would be [bin/manager].
    command: [$(PLIMSOLL), plimsoll-shop-operator, "--bug={{DefaultParam .Bug "late-owner"}}"]

# At each settle, explore compares the cluster with that of the runs that had no fault.
steps:
- name: Open a shop, with a sale
  apply: {path: shop.yaml}
- name: Wait until it is ready
  measurements:
  - method: ConditionLatency
    params: {apiVersion: example.plimsoll.dev/v1, kind: Shop, namespace: shop-1, count: 1, timeout: 1m}
- settle: {process: operator, quiet: 400ms}

- name: End the sale
  patch: {kind: Shop, apiVersion: example.plimsoll.dev/v1, name: web, patch: {spec: {sale: false}}}
- settle: {process: operator, quiet: 400ms}

- name: Close the shop
  delete: {kind: Shop, apiVersion: example.plimsoll.dev/v1, name: web}
- settle: {process: operator, quiet: 400ms}
