#!/usr/bin/env bash
# Copies examples/suite out of the checkout, and runs it as a user would, against a real control plane.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
plimsoll=$work/bin/plimsoll
trap 'rm -rf "$work"' EXIT
fail() { echo "$*" >&2; exit 1; }

cp -R "$root/examples/suite" "$work/shop"
cd "$work/shop"
export GOWORK=off
module=$(cd "$root" && go list -m)
[ "$(grep -c '=>' go.mod)" = 1 ] || fail "the example may replace no module but $module"
go mod edit -replace "$module=$root"
# This raises each version to the main module's, so the two share the build cache.
go mod tidy

echo "== The suite, in two processes"
REPORT=$work/suite/report.json go tool ginkgo --procs=2 --no-color .

echo "== Beside controller-runtime, whose client-go must not move"
mkdir "$work/operator"
(
  cd "$work/operator"
  cat >main.go <<EOF
package main

import (
	_ "$module/e2e/expect"
	_ "$module/e2e/suite"
	_ "sigs.k8s.io/controller-runtime"
)

func main() {}
EOF
  go mod init example.com/operator
  go mod edit -require sigs.k8s.io/controller-runtime@v0.21.0 -require "$module@v0.0.0" -replace "$module=$root"
  go mod tidy
  go build -o /dev/null .
  version=$(go list -m -f '{{.Version}}' k8s.io/client-go)
  [ "$version" = v0.33.0 ] || fail "client-go moved to $version"
)

echo "== A plimsoll that knows PodSpread"
go build -o "$plimsoll" ./cmd/plimsoll
"$plimsoll" explain PodSpread
"$plimsoll" report "$work/suite/report.json" --format markdown >"$work/suite.md"
grep -q PodSpread "$work/suite.md" || fail "the suite's report lacks the custom measurement"
"$plimsoll" run spread.yaml --report-dir "$work/pass"

echo "== It fails a rule that cannot hold"
code=0
"$plimsoll" run spread.yaml --set MaxPerNode=1 --report-dir "$work/fail" || code=$?
[ "$code" = 1 ] || fail "the exit code is $code, not 1"
