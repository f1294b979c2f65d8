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

  # A full archive is built on its own platform.
  platforms:
    strategy:
      matrix:
        include:
        - {runner: ubuntu-24.04, os: linux, arch: amd64}
        - {runner: ubuntu-24.04-arm, os: linux, arch: arm64}
        - {runner: macos-15-intel, os: darwin, arch: amd64}
        - {runner: macos-15, os: darwin, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
      with:
        fetch-depth: 0
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
    - run: GOOS=windows go build ./...
      if: matrix.runner == 'ubuntu-24.04'
    - run: make dist
      env:
        PLATFORMS: ${{ matrix.os }}/${{ matrix.arch }}
        KUBERNETES: "1.37"
    - name: Run the full archive with no tools and no cache
      run: |
        tar -xzf dist/plimsoll-full_*.tar.gz -C "$RUNNER_TEMP"
        cd "$RUNNER_TEMP" && env -i PLIMSOLL_CACHE="$PWD/cache" ./plimsoll run smoke
    - uses: actions/upload-artifact@v4
      with:
        name: archives-${{ matrix.os }}-${{ matrix.arch }}
        path: dist/
