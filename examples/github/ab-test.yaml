# Copy this file to .github/workflows/ in your operator's repository.
# It builds a pull request and its base, runs both in turns, and fails if the pull request is worse.
name: A/B test

on:
  pull_request:
  merge_group:

permissions:
  contents: read

jobs:
  ab-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
    - uses: plimsoll/plimsoll@main
      with:
        build: go build -o bin/manager ./cmd # runs in each side's checkout
        scenario: scale.yaml # its process step runs {{.Checkout}}/bin/manager
