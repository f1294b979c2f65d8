#!/usr/bin/env bash
# go.mod names the oldest libraries that Plimsoll supports. This builds it on the newest, and runs the unit tests there.
# It also checks the list of what Kubernetes gained in between. With -update it only writes that list.
set -euo pipefail
cd "$(dirname "$0")/.."

newest=(
  k8s.io/{api,apimachinery,apiserver,client-go,component-base,component-helpers}@v0.37.2
  github.com/onsi/ginkgo/v2@v2.34.0 github.com/onsi/gomega@v1.44.0 github.com/prometheus/common@v0.74.0
  github.com/prometheus/prometheus@v0.316.0
  golang.org/x/{sync@v0.25.0,sys@v0.51.0,term@v0.49.0,text@v0.45.0,time@v0.16.0}
)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp go.mod go.sum "$work"
modfile=-modfile=$work/go.mod
go get "$modfile" "${newest[@]}" 2>"$work/log" && go mod tidy "$modfile" 2>"$work/log" || { cat "$work/log" >&2; exit 1; }

go run ./internal/newer/list >"$work/old"
# What lies within a new type is of no interest, as the field that holds it is new itself.
go run "$modfile" ./internal/newer/list |
  awk 'NR == FNR { has[$0]; types[$1]; next } !($0 in has) && ($1 in types || $1 !~ /^k8s.io\//)' "$work/old" - |
  LC_ALL=C sort >"$work/names.txt"
if [ "${1-}" = -update ]; then
  cp "$work/names.txt" internal/newer
  exit
fi
diff internal/newer/names.txt "$work/names.txt" || { echo "Run hack/newest.sh -update." >&2; exit 1; }

go build "$modfile" ./...
# The unit tests are those of the packages that start no cluster.
packages=$(go list -f '{{.ImportPath}} {{join .TestImports " "}} {{join .XTestImports " "}}' ./... |
  awk 'NF > 1 && !/hack\/testcluster|clusters\/local|plimsoll\/cli|plimsoll\/e2e\/(suite|kind)/ { print $1 }')
# shellcheck disable=SC2086 # one word a package
go test "$modfile" $packages
