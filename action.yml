name: Plimsoll
description: Run a Plimsoll scenario, and fail a pull request that is worse than its base branch.

inputs:
  scenario:
    description: A scenario file, or the name of a bundled scenario.
    required: true
  args:
    description: More flags for `plimsoll run` or `plimsoll ab`, split at white space.
    default: ""
  build:
    description: >-
      A shell command that builds your program. With it, a pull request builds both its base and itself, and `plimsoll ab`
      compares them, with no stored baseline. The scenario finds each side's folder in the variable Checkout.
    default: ""
  budget:
    description: With `build`, how long `plimsoll ab` may go on, as a time or a number of pairs.
    default: 30m
  repeat:
    description: How many runs to make, where `plimsoll ab` does not decide that. The comparison's statistical test needs four a side.
    default: "5"
  baseline:
    description: A report or a folder of runs to compare with. By default, a pull request or a merge queue takes the reports of the base branch's last good run, and fails if there are none.
    default: ""
  policy:
    description: A policy file for the comparison.
    default: ""
  artifact:
    description: The name under which the reports are kept. Each use of this action in a workflow needs its own.
    default: plimsoll-reports
  token:
    description: A token that may read the repository's artifacts.
    default: ${{ github.token }}

outputs:
  reports:
    description: The folder that holds the runs.
    value: ${{ runner.temp }}/${{ inputs.artifact }}

runs:
  using: composite
  steps:
  - id: source
    shell: bash
    run: '"$GITHUB_ACTION_PATH/hack/action.sh" key >>"$GITHUB_OUTPUT"'

  - id: cache
    uses: actions/cache/restore@v4
    with:
      path: ${{ runner.tool_cache }}/plimsoll/programs
      key: plimsoll-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.key }}-${{ inputs.artifact }}

  # Before setup-go, so that the job's own toolchain builds the program.
  - name: Build each side
    if: inputs.build != ''
    shell: bash
    env:
      PLIMSOLL_CACHE: ${{ runner.tool_cache }}/plimsoll
      BUILD: ${{ inputs.build }}
      BASELINE: ${{ inputs.baseline }}
      BASE_COMMIT: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
      ARTIFACT: ${{ inputs.artifact }}
    run: '"$GITHUB_ACTION_PATH/hack/action.sh" build'

  - uses: actions/setup-go@v5
    with:
      go-version: stable
      cache: false

  - name: Install Plimsoll and run the scenario
    shell: bash
    env:
      PLIMSOLL_CACHE: ${{ runner.tool_cache }}/plimsoll
      SCENARIO: ${{ inputs.scenario }}
      ARGS: ${{ inputs.args }}
      REPEAT: ${{ inputs.repeat }}
      BUILD: ${{ inputs.build }}
      BUDGET: ${{ inputs.budget }}
      POLICY: ${{ inputs.policy }}
      ARTIFACT: ${{ inputs.artifact }}
    # The runner signals only the step's own process when it cancels, so Plimsoll must become that process.
    run: '"$GITHUB_ACTION_PATH/hack/action.sh" install && exec "$GITHUB_ACTION_PATH/hack/action.sh" run'

  # The runner kills a cancelled step after 10 seconds, which may be before Plimsoll has cleaned up.
  - name: Clean up after a cancelled run
    if: cancelled()
    shell: bash
    env:
      PLIMSOLL_CACHE: ${{ runner.tool_cache }}/plimsoll
      ARTIFACT: ${{ inputs.artifact }}
    run: 'exec "$GITHUB_ACTION_PATH/hack/action.sh" cleanup'

  # Also after a failed run, which is the one that gets repeated.
  - if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
    uses: actions/cache/save@v4
    with:
      path: ${{ runner.tool_cache }}/plimsoll/programs
      key: ${{ steps.cache.outputs.cache-primary-key }}

  - if: always()
    uses: actions/upload-artifact@v4
    with:
      name: ${{ inputs.artifact }}
      path: ${{ runner.temp }}/${{ inputs.artifact }}
      overwrite: true

  - name: Compare with the baseline
    if: inputs.build == ''
    shell: bash
    env:
      PLIMSOLL_CACHE: ${{ runner.tool_cache }}/plimsoll
      BASELINE: ${{ inputs.baseline }}
      POLICY: ${{ inputs.policy }}
      ARTIFACT: ${{ inputs.artifact }}
      GH_TOKEN: ${{ inputs.token }}
    run: '"$GITHUB_ACTION_PATH/hack/action.sh" compare'
