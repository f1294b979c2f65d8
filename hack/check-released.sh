#!/usr/bin/env bash
# Fails if a change to the exported Go API could break a program written against the release,
# or if one of the release's scenarios no longer loads.
set -euo pipefail
cd "$(dirname "$0")/.."

release=e3cb3b0
apidiff() { go run golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5 -m "$@" "$module"; }
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git cat-file -e "$release^{commit}" 2>/dev/null || { echo "commit $release is not in this clone: run git fetch --unshallow" >&2; exit 2; }
git archive "$release" | tar -xC "$work"
(cd "$work" && apidiff -w api)
# apidiff exits 0 whatever it finds.
apidiff -incompatible "$work/api" 2>"$work/log" >"$work/breaks" || { cat "$work/log" >&2; exit 2; }
if [ -s "$work/breaks" ]; then
  echo "These changes break programs written against $release:"
  cat "$work/breaks"
  exit 1
fi
for scenario in "$work"/scenarios/bundled/*/scenario.yaml; do
  bin/plimsoll validate "$scenario" >/dev/null
done
