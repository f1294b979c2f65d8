name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The kind tests build a Debian node image, and run it under Podman.
    container:
      image: golang:1.26-bookworm
      options: --privileged --volume /var/lib/containers
    env:
      GOFLAGS: -buildvcs=false
    steps:
    - uses: actions/checkout@v4
      with:
        fetch-depth: 0 # the API is compared with the release's commit
    - run: git config --global --add safe.directory "$PWD" # the container's user does not own the checkout
    - uses: mamba-org/setup-micromamba@v2
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/plimsoll
          ~/.cache/plimsoll-ci
        key: programs-${{ runner.os }}-${{ hashFiles('framework/clusters/internal/programs/**', '.ci/run') }}
    - run: .ci/run
      env:
        # ClusterLoader2's reference output is not part of this repository.
        PLIMSOLL_CL2_DIR: ""

  platforms:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@v4
      with:
        fetch-depth: 0
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
    - run: GOOS=windows go build ./...
    - run: make dist
    - uses: actions/upload-artifact@v4
      with:
        name: archives
        path: dist/
