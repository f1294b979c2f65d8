# Copy this file to .github/workflows/ in your repository.
# It runs a scenario on kind, and fails a pull request that is worse than the main branch.
name: Scale test

on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  # These renew the main branch's reports, which expire. Without reports, a pull request fails.
  schedule:
  - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read
  actions: read # to fetch the main branch's reports

jobs:
  scale-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
    - uses: plimsoll/plimsoll@main # pin it, so that both sides of a comparison use one version
      with:
        scenario: density # a bundled scenario, or a file of yours
        args: --cluster kind --nodes 2
