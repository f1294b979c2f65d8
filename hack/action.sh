#!/usr/bin/env bash
# The steps of action.yml. Its inputs come in the environment, so that they stay text.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)

if [ "$1" = key ]; then
  cd "$source"
  echo "key=$(find . -type f ! -path './.git/*' | LC_ALL=C sort | tr '\n' '\0' | xargs -0 cat | git hash-object --stdin)"
  exit
fi
plimsoll=$PLIMSOLL_CACHE/programs/plimsoll reports=$RUNNER_TEMP/$ARTIFACT base_checkout=$RUNNER_TEMP/$ARTIFACT-checkout

# base_branch prints the branch that the change is to be merged into, or nothing if this run is not about a change.
base_branch() {
  if [ -n "${GITHUB_BASE_REF:-}" ]; then
    echo "$GITHUB_BASE_REF"
  elif [ "${GITHUB_EVENT_NAME:-}" = merge_group ]; then
    # A merge queue has no GITHUB_BASE_REF. Its own branch is gh-readonly-queue/BASE/pr-NUMBER-COMMIT.
    local queue=${GITHUB_REF:-}
    queue=${queue#refs/heads/gh-readonly-queue/}
    queue=${queue%/pr-*}
    echo "${queue:?the merge queue does not name its base branch}"
  fi
}

# download_baseline fetches the reports of the last good run of branch $1 into $2, if they are still kept.
download_baseline() {
  local run kept=false
  # A pull request from a fork's branch of the same name is listed too, and must not set the baseline.
  run=$(gh run list --repo "$GITHUB_REPOSITORY" --workflow "$GITHUB_WORKFLOW" --branch "$1" --status success --limit 100 \
    --json databaseId,event --jq 'map(select(.event | IN("push", "schedule", "workflow_dispatch")))[0].databaseId // empty')
  # An artifact expires, while its run stays listed.
  [ -z "$run" ] || kept=$(gh api --method GET "repos/$GITHUB_REPOSITORY/actions/runs/$run/artifacts" -f "name=$ARTIFACT" --jq 'any(.artifacts[]; .expired | not)')
  if [ "$kept" != true ]; then
    echo "::error::The base branch has no reports, or they have expired, so nothing can be compared." \
      "Run this workflow on the base branch, or give the input build, which needs no stored reports."
    exit 3
  fi
  gh run download "$run" --repo "$GITHUB_REPOSITORY" --name "$ARTIFACT" --dir "$2"
}

# build runs the user's command in the folder $1.
build() { (cd "$1" && bash -eo pipefail -c "$BUILD"); }

# check_out_base puts the commit that the change builds on into its own folder.
check_out_base() {
  : "${BASE_COMMIT:?the event names no base commit}"
  git cat-file -e "$BASE_COMMIT^{commit}" 2>/dev/null || git fetch --no-tags --depth 1 origin "$BASE_COMMIT"
  # A runner that keeps its workspace remembers the folder of an earlier job.
  git worktree add --force --detach "$base_checkout" "$BASE_COMMIT"
  # A leading - marks a submodule that the workflow has not checked out, and may have no right to.
  if git submodule status | grep -v '^-' >/dev/null; then
    git -C "$base_checkout" submodule update --init --recursive
  fi
}

branch=$(base_branch)
case $1 in
install)
  # A runner that keeps its folders may hold the binary of another version.
  key=$("$0" key)
  if [ "$(cat "$plimsoll.source" 2>/dev/null)" != "$key" ]; then
    CGO_ENABLED=0 GOWORK=off go build -C "$source" -trimpath -buildvcs=false -o "$plimsoll" ./cmd/plimsoll
    echo "$key" >"$plimsoll.source"
  fi
  dirname "$plimsoll" >>"$GITHUB_PATH"
  ;;
build)
  if [ -n "${BASELINE:-}" ]; then
    echo "::error::Give build or baseline: with build, the base is measured in this job."
    exit 2
  fi
  build "$PWD"
  if [ -n "$branch" ]; then
    check_out_base
    build "$base_checkout"
  fi
  ;;
run)
  read -r -d '' -a flags <<<"$ARGS" || true # it reads to the end
  if [ -n "${BUILD:-}" ] && [ -n "$branch" ]; then
    exec "$plimsoll" ab "$SCENARIO" --base "Checkout=$base_checkout" --new "Checkout=$PWD" \
      --budget "$BUDGET" --policy "$POLICY" --report-dir "$reports" ${flags[@]+"${flags[@]}"}
  fi
  [ -z "${BUILD:-}" ] || flags+=(--set "Checkout=$PWD")
  exec "$plimsoll" run "$SCENARIO" --repeat "$REPEAT" --report-dir "$reports" ${flags[@]+"${flags[@]}"}
  ;;
cleanup)
  # Only the runs of this job: other jobs may share the machine. The runner ends a cancelled job after five minutes.
  if [ -n "$(find "$reports" -name report.json 2>/dev/null)" ]; then
    exec "$plimsoll" cleanup "$reports" --timeout 3m
  fi
  ;;
compare)
  if [ -n "$BASELINE" ]; then
    "$plimsoll" compare "$BASELINE" "$reports" --policy "$POLICY"
  elif [ -n "$branch" ]; then
    download_baseline "$branch" "$reports-base"
    "$plimsoll" compare "$reports-base" "$reports" --policy "$POLICY"
  fi
  ;;
esac
