#!/bin/bash
# Usage: hack/image.sh PACKAGE TAG ARCHIVE
# Builds a Go program into an image archive. It needs no base image, registry or container engine.
set -euo pipefail
# shellcheck source=hack/lib.sh
. "$(dirname "$0")/lib.sh"
[ $# = 3 ] || die "usage: hack/image.sh PACKAGE TAG ARCHIVE"
package=$1 tag=$2 archive=$3

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
GOOS=linux go build -ldflags '-s -w' -o "$work/${package##*/}" "$package"
mkdir -p "$(dirname "$archive")"
program_image "$archive" "$tag" "$work/${package##*/}" 65532:65532
echo "$tag is in $archive"
