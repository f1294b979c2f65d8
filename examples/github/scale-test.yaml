# Copy this file to .github/workflows/ in your repository.
# It runs a scenario on kind, and fails a pull request that is worse than the main branch.
name: Scale test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read # to fetch the main branch's reports

env:
  SCENARIO: density # a bundled scenario, or a file of yours
  PLIMSOLL_VERSION: latest # pin it, so that both sides of a comparison use one version

jobs:
  scale-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4

    - uses: actions/setup-go@v5
      with:
        go-version: stable
        cache: false

    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/plimsoll
          ~/.cache/go-build
          ~/go/pkg/mod
        key: plimsoll-${{ runner.os }}-${{ env.PLIMSOLL_VERSION }}

    - name: Install Plimsoll
      run: go install "github.com/plimsoll/plimsoll/cmd/plimsoll@$PLIMSOLL_VERSION"

    # Runs are the samples of the comparison, and five a side are enough for its test.
    - name: Run the scenario
      run: plimsoll run "$SCENARIO" --strict-warnings --cluster kind --nodes 2 --repeat 5 --report-dir reports

    - name: Keep the reports
      if: always()
      uses: actions/upload-artifact@v4
      with:
        name: plimsoll-reports
        path: reports

    - name: Fetch the main branch's reports
      if: github.event_name == 'pull_request'
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        run=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch main --event push --status success \
          --limit 1 --json databaseId --jq '.[0].databaseId // empty')
        # An artifact expires, while its run stays listed.
        if [ -n "$run" ] && [ "$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$run/artifacts?name=plimsoll-reports" \
          --jq 'any(.artifacts[]; .expired | not)')" = true ]; then
          gh run download "$run" --name plimsoll-reports --dir base
        else
          echo "::warning::The main branch has no reports, or they have expired, so nothing is compared."
        fi

    # The comparison also goes to the job's summary page.
    - name: Compare with the main branch
      if: github.event_name == 'pull_request'
      run: plimsoll compare base reports --allow-missing-base
