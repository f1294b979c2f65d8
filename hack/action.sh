#!/usr/bin/env bash
# The steps of action.yml. Its inputs come in the environment, so that they stay text.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)

if [ "$1" = key ]; then
  cd "$source"
  echo "key=$(find . -type f ! -path './.git/*' | LC_ALL=C sort | tr '\n' '\0' | xargs -0 cat | git hash-object --stdin)"
  exit
fi
plimsoll=$PLIMSOLL_CACHE/programs/plimsoll reports=$RUNNER_TEMP/$ARTIFACT

# download_baseline fetches the reports of the base branch's last good run into $1, if they are still kept.
download_baseline() {
  local run kept=false
  run=$(gh run list --repo "$GITHUB_REPOSITORY" --workflow "$GITHUB_WORKFLOW" --branch "$GITHUB_BASE_REF" --event push --status success \
    --limit 1 --json databaseId --jq '.[0].databaseId // empty')
  # An artifact expires, while its run stays listed.
  [ -z "$run" ] || kept=$(gh api --method GET "repos/$GITHUB_REPOSITORY/actions/runs/$run/artifacts" -f "name=$ARTIFACT" --jq 'any(.artifacts[]; .expired | not)')
  if [ "$kept" = true ]; then
    gh run download "$run" --repo "$GITHUB_REPOSITORY" --name "$ARTIFACT" --dir "$1"
  else
    echo "::warning::The base branch has no reports, or they have expired, so nothing is compared."
  fi
}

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
run)
  read -r -d '' -a flags <<<"$ARGS" || true # it reads to the end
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
  elif [ -n "${GITHUB_BASE_REF:-}" ]; then
    download_baseline "$reports-base"
    "$plimsoll" compare "$reports-base" "$reports" --policy "$POLICY" --allow-missing-base
  fi
  ;;
esac
