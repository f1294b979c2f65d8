#!/usr/bin/env bash
# Builds the release archives and their checksums into dist/.
# VERSION names them; PLATFORMS narrows the list. This machine's platform also gets a full archive, with the local cluster's programs.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
stamp=github.com/plimsoll/plimsoll/internal/version.stamped
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

rm -rf dist
mkdir dist
cp LICENSE README.md "$stage"
for platform in $platforms; do
  os=${platform%/*} arch=${platform#*/}
  archive=dist/plimsoll_${version}_${os}_${arch}.tar.gz
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X $stamp=$version" -o "$stage/plimsoll" ./cmd/plimsoll
  tar -czf "$archive" -C "$stage" plimsoll LICENSE README.md
  echo "$archive"
  if [ "$platform" = "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" ]; then
    hack/ship-programs.sh "$stage"
    archive=dist/plimsoll-full_${version}_${os}_${arch}.tar.gz
    tar -czf "$archive" -C "$stage" plimsoll plimsoll-programs LICENSE README.md
    echo "$archive"
  fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >checksums.txt
